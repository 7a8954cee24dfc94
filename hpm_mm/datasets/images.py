"""From a file to uint8 RGB pixels (C, height, width): decoding, intensities and the crop."""

import functools
import math
import os
import random
import stat
import struct
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import ExifTags, Image, ImageFile, ImageOps, JpegImagePlugin, UnidentifiedImageError
from torch import Tensor

from hpm_mm.errors import UsageError, one_line

StrPath = str | os.PathLike[str]
Size = tuple[int, int]  # height, width
Box = tuple[int, int, int, int]  # left, top, right, bottom

COLOR_CHANNELS = len('RGB')
CROP_ATTEMPTS = 10
EVALUATION_SHARE = 224 / 256
MAX_ASPECT = 32
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
MAX_PIXELS = 250_000_000
# Pillow's names for 16-bit colour: big-endian, little-endian and native. Reading a file as the
# opposite kind gives the byte that was dropped.
OTHER_BYTE: dict[object, str] = {
    f'{mode};16{order}': f'{mode};16{other}'
    for mode in ('RGB', 'RGBA')
    for order, other in dict(B='L', L='B', N='B' if sys.byteorder == 'little' else 'L').items()
} | {'LA;16B': 'RGBA'}  # which gives grey's and alpha's bytes as four channels
FULL_16_BITS = 2**16 - 1
NO_DATA = -9999  # and below: the marks of maps and elevation models


# Pillow's own limit would refuse the photos of a 200-megapixel phone. It warns above its limit,
# and refuses only at twice that.
if Image.MAX_IMAGE_PIXELS and Image.MAX_IMAGE_PIXELS < MAX_PIXELS:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings('ignore', f'.* limit of {MAX_PIXELS} ', Image.DecompressionBombWarning)


class UnreadableImageError(UsageError):
    """A file that is no whole image."""


@functools.cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in Image.ID if name != 'EPS']  # which is a program, and would be run


@contextmanager
def _opened(path: StrPath) -> Iterator[ImageFile.ImageFile]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise OSError('it is no ordinary file')
        with Image.open(path, formats=_formats()) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield file
    except (MemoryError, UnreadableImageError):
        raise
    except Exception as error:  # Pillow's decoders fail in many ways on a broken file
        message = f'{path} cannot be read as an image: {_cause(error)}'
        raise UnreadableImageError(one_line(message)) from error


def _cause(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f'it has more than {MAX_PIXELS // 10**6} megapixels, which is the limit'
    if isinstance(error, UnidentifiedImageError):
        return 'it is empty, or in no known format'
    if isinstance(error, OSError):  # the number of bytes left over varies with the decoded size
        return error.strerror or str(error).partition(' (')[0]
    return str(error)


def read_image(path: StrPath, min_side: int | None = None) -> Image.Image:
    """The upright RGB picture. A JPEG is decoded smaller while both sides keep `min_side`."""
    with _opened(path) as file:
        if min_side:
            file.draft(None, (min_side, min_side))
        return _as_rgb(file, path)


def read_crop(
    path: StrPath, choose_box: Callable[[int, int], Box], size: Size, margin: int = 1
) -> Tensor:
    """The box that `choose_box(width, height)` picks from the upright picture, resized to `size`.

    A JPEG is decoded smaller while the box keeps `margin` times `size`.
    """
    with _opened(path) as file:
        if not isinstance(file, JpegImagePlugin.JpegImageFile):
            image = _as_rgb(file, path)
            return _resize(image, choose_box(*image.size), size)
        height, width = _upright_size(file)
        left, top, right, bottom = choose_box(width, height)
        excess = min((right - left) / size[1], (bottom - top) / size[0]) / margin
        file.draft(None, (math.ceil(file.width / excess), math.ceil(file.height / excess)))
        image = _as_rgb(file, path)
    scale = max(image.size) / max(width, height)
    left, top, right, bottom = (round(edge * scale) for edge in (left, top, right, bottom))
    return _resize(image, (left, top, min(right, image.width), min(bottom, image.height)), size)


def _as_rgb(file: ImageFile.ImageFile, path: StrPath) -> Image.Image:
    has_low_bytes = bool(file.tile) and _raw_mode(file.tile[0]) in OTHER_BYTE
    image = _upright(file)
    if image.mode.startswith(('I', 'F')):
        image = _from_deep_grey(image)
    elif has_low_bytes:
        image = _from_deep_color(image, path)
    if image.has_transparency_data:
        white = Image.new('RGBA', image.size, 'white')
        image = Image.alpha_composite(white, image.convert('RGBA'))
    return image if image.mode == 'RGB' else image.convert('RGB')


def read_upright(path: StrPath) -> Image.Image:
    """The upright picture with the file's own values, which in a label map are no intensities."""
    with _opened(path) as file:
        return _upright(file)


def read_size(path: StrPath) -> Size:
    """Of the upright picture, from the file's header where the format allows."""
    with _opened(path) as file:
        return _upright_size(file)


def _upright_size(file: Image.Image) -> Size:
    # Pillow turns a TIFF by itself.
    is_sideways = _orientation(file) in SIDEWAYS_ORIENTATIONS and file.format != 'TIFF'
    return file.size if is_sideways else (file.height, file.width)


def _orientation(file: Image.Image) -> object:
    try:
        return file.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # viewers show a picture with broken tags
        return None


def _upright(file: Image.Image) -> Image.Image:
    file.load()
    if _orientation(file):
        file.info.pop('exif', None)  # Pillow would write the tags anew, and fail on odd ones
        ImageOps.exif_transpose(file, in_place=True)
    return file


def _from_deep_grey(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    grey = _to_8_bits(values)
    if 'transparency' in image.info:
        grey[values == image.info['transparency']] = 255
    return Image.fromarray(grey)


def _from_deep_color(high: Image.Image, path: StrPath) -> Image.Image:
    """Pillow keeps each value's high byte. For 12-bit data that is too little: get the low one."""
    pixels = np.array(high)
    if _white_for(pixels[..., :3].astype(np.uint16) * 257) == FULL_16_BITS:
        return high
    with _opened(path) as file:
        is_grey = _raw_mode(file.tile[0]) == 'LA;16B'
        file.tile = [_with_other_byte(tile) for tile in file.tile]
        low = np.asarray(_upright(file))
    values = pixels.astype(np.uint16) << 8 | (low[..., [1, 1, 1, 3]] if is_grey else low)
    pixels[..., :3] = _to_8_bits(values[..., :3])
    if high.mode == 'RGBA' and values[..., 3].max() < FULL_16_BITS:
        pixels[..., 3] = _to_8_bits(values[..., 3])
    return Image.fromarray(pixels)


def _raw_mode(tile: Any) -> object:
    return tile[3][0] if isinstance(tile[3], tuple) and tile[3] else tile[3]


def _with_other_byte(tile: Any) -> Any:
    mode = OTHER_BYTE[_raw_mode(tile)]
    arguments = (mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode
    return tile._replace(args=arguments) if hasattr(tile, '_replace') else (*tile[:3], arguments)


def _white_for(values: np.ndarray) -> int:
    """The top of the bit depth in use. Sensors have even ones, so a dim picture stays dim."""
    brightest = int(values.max(where=values != FULL_16_BITS, initial=0))
    if brightest >= 2**12:  # in 12-bit data, all 16 bits mark a dead pixel or a burnt-in label
        brightest = int(values.max())
    return 4 ** max(math.ceil(brightest.bit_length() / 2), 4) - 1


def _to_8_bits(values: np.ndarray) -> np.ndarray:
    is_float, values = values.dtype.kind == 'f', values.astype(np.float32)
    is_valid = np.isfinite(values) & (values > NO_DATA)
    values = np.where(is_valid, values - values.min(where=is_valid, initial=0), 0)
    white = max(values.max(), 1) if is_float else _white_for(values)
    return (values * (255 / white)).round().clip(max=255).astype(np.uint8)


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
        pixels = read_crop(path, functools.partial(self.choose_box, rng=rng), self.size)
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


def read_central_crop(path: StrPath, size: Size) -> Tensor:
    """The largest central part of the picture that has the shape of `size`."""
    return read_crop(path, functools.partial(_central_box, ratio=size[1] / size[0]), size, margin=2)


def evaluation_crop(image: Image.Image, size: Size) -> Image.Image:
    """ImageNet's protocol at any size: for 224, the short side goes to 256, and then the centre."""
    if max(image.size) > MAX_ASPECT * min(image.size):  # a thin strip would grow to gigabytes
        ratio = MAX_ASPECT if image.width > image.height else 1 / MAX_ASPECT
        image = image.crop(_central_box(*image.size, ratio))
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
