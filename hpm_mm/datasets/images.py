"""From a file to uint8 RGB pixels (C, height, width): decoding, intensities and the crop."""

import math
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from hpm_mm.errors import UsageError

Size = tuple[int, int]  # height, width
Box = tuple[int, int, int, int]  # left, top, right, bottom

CROP_ATTEMPTS = 10
EVALUATION_SHARE = 224 / 256
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)


class UnreadableImageError(UsageError):
    """A file that is no whole image."""


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as file:
            yield file
    except Exception as error:  # Pillow's decoders fail in many ways on a broken file
        raise UnreadableImageError(f'{path} cannot be read as an image: {error}') from error


def read_image(path: str | os.PathLike[str], min_side: int | None = None) -> Image.Image:
    """The upright RGB picture. A JPEG is decoded smaller while both sides keep `min_side`."""
    with _opened(path) as file:
        if min_side:
            file.draft(None, (min_side, min_side))
        return _to_rgb(_upright(file))


def read_upright(path: str | os.PathLike[str]) -> Image.Image:
    """The upright picture with the file's own values, which in a label map are no intensities."""
    with _opened(path) as file:
        return _upright(file)


def read_size(path: str | os.PathLike[str]) -> Size:
    """Of the upright picture, from the file's header where the format allows."""
    with _opened(path) as file:
        is_sideways = file.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS
        # Pillow turns a TIFF by itself.
        return file.size if is_sideways and file.format != 'TIFF' else (file.height, file.width)


def _upright(file: Image.Image) -> Image.Image:
    file.load()
    ImageOps.exif_transpose(file, in_place=True)
    return file


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(('I', 'F')):
        image = Image.fromarray(_to_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new('RGBA', image.size, 'white'), image.convert('RGBA'))
    return image if image.mode == 'RGB' else image.convert('RGB')


def _to_8_bits(values: np.ndarray) -> np.ndarray:
    """White is the top of the bit depth in use, so 12-bit data in 16 bits keeps its contrast."""
    is_float = values.dtype.kind == 'f'
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    white = max(values.max(), 1) if is_float else 2 ** max(int(values.max()).bit_length(), 8) - 1
    return (values * (255 / white)).round().astype(np.uint8)


@dataclass(frozen=True)
class RandomCrop:
    """A random resized crop and a flip. `area` and `ratio` are (lowest, highest)."""

    size: Size
    area: tuple[float, float]
    ratio: tuple[float, float]
    flip_prob: float

    def __post_init__(self) -> None:
        if not (0 < self.area[0] <= self.area[1] <= 1 and 0 < self.ratio[0] <= self.ratio[1]):
            raise UsageError(
                f'crop_area {self.area} and crop_ratio {self.ratio} must each be (lowest, '
                f'highest) and positive, and the area at most 1.'
            )

    def read(self, path: str, rng: random.Random) -> Tensor:
        # Decode no smaller than lets even the narrowest crop fill the output.
        narrowest = math.sqrt(self.area[0] * min(self.ratio[0], 1 / self.ratio[1]))
        image = read_image(path, math.ceil(max(self.size) / narrowest))
        pixels = _resize(image, self.choose_box(*image.size, rng), self.size)
        return pixels.flip(-1) if rng.random() < self.flip_prob else pixels

    def choose_box(self, width: int, height: int, rng: random.Random) -> Box:
        # Ratios are relative to the output's, so an oblong input size stretches nothing extra.
        lowest, highest = (ratio * self.size[1] / self.size[0] for ratio in self.ratio)
        for _ in range(CROP_ATTEMPTS):
            area = width * height * rng.uniform(*self.area)
            ratio = lowest * (highest / lowest) ** rng.random()
            across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < across <= width and 0 < down <= height:
                left, top = rng.randint(0, width - across), rng.randint(0, height - down)
                return left, top, left + across, top + down
        return _central_box(width, height, min(max(width / height, lowest), highest))


def read_central_crop(path: str | os.PathLike[str], size: Size) -> Tensor:
    """The largest central part of the picture that has the shape of `size`."""
    image = read_image(path, 2 * max(size))
    return _resize(image, _central_box(*image.size, ratio=size[1] / size[0]), size)


def evaluation_crop(image: Image.Image, size: Size) -> Image.Image:
    """ImageNet's protocol at any size: for 224, the short side goes to 256, and then the centre."""
    height, width = size
    across, down = int(width / EVALUATION_SHARE), int(height / EVALUATION_SHARE)
    across, down = (
        max(across, down * image.width // image.height),
        max(down, across * image.height // image.width),
    )
    left, top = round((across - width) / 2), round((down - height) / 2)
    resized = image.resize((across, down), Image.Resampling.BICUBIC)
    return resized.crop((left, top, left + width, top + height))


def _central_box(width: int, height: int, ratio: float) -> Box:
    across = min(width, max(round(height * ratio), 1))
    down = min(height, max(round(width / ratio), 1))
    left, top = (width - across) // 2, (height - down) // 2
    return left, top, left + across, top + down


def _resize(image: Image.Image, box: Box, size: Size) -> Tensor:
    # On channels-last uint8, torch has a vectorised form of Pillow's bicubic filter.
    pixels = torch.from_numpy(np.array(image.crop(box)))[None].permute(0, 3, 1, 2)
    return F.interpolate(pixels, size, mode='bicubic', antialias=True)[0]
