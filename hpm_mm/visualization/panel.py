"""The picture panel: a row for each image, with input, difficulty, mask and reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

MIN_TILE_WIDTH = 224
GAP = 6
CAPTION_HEIGHT = 40
HARD_COLOR = (230, 60, 40)
RANDOM_COLOR = (90, 150, 220)
BLANK_COLOR = (200, 200, 200)
HEAT_OPACITY = 0.65
FONT_PATH = Path(matplotlib.get_data_path(), 'fonts', 'ttf', 'DejaVuSans.ttf')


@dataclass
class Sample:
    """What a model made of one image."""

    image: Tensor  # uint8 (C, height, width), RGB
    difficulty: Tensor | None  # (rows, columns); None without a loss predictor
    masked: Tensor  # bool (rows, columns)
    hard: Tensor  # the masked patches that were picked by score
    reconstruction: Tensor | None  # like `image`; None for a model that predicts features
    pick: str = 'hardest'
    true_statistics: bool = False  # the masked patches' mean and variance came from `image`


def draw_panel(samples: Sequence[Sample], input_note: str = '') -> Image.Image:
    rows = [_tiles(sample) for sample in samples]
    height, width = rows[0][0].shape[:2]
    zoom = -(-MIN_TILE_WIDTH // width)
    height, width = height * zoom, width * zoom
    columns = [GAP + index * (width + GAP) for index in range(len(rows[0]))]
    size = (columns[-1] + width + GAP, CAPTION_HEIGHT + len(rows) * (height + GAP))

    panel = Image.new('RGB', size, 'white')
    pen = ImageDraw.Draw(panel)
    title_font, note_font = (ImageFont.truetype(str(FONT_PATH), points) for points in (14, 11))
    for left, (title, note) in zip(columns, captions(samples[0], input_note), strict=True):
        pen.text((left, 4), title, 'black', title_font)
        pen.text((left, 23), note, 'dimgray', note_font)
    for index, row in enumerate(rows):
        for left, tile in zip(columns, row, strict=True):
            enlarged = Image.fromarray(tile).resize((width, height), Image.Resampling.NEAREST)
            panel.paste(enlarged, (left, CAPTION_HEIGHT + index * (height + GAP)))
    return panel


def captions(sample: Sample, input_note: str = '') -> list[tuple[str, str]]:
    """Each column's title and note."""
    difficulty = 'no loss predictor' if sample.difficulty is None else 'bright: hard, dark: easy'
    mask = f'red: {sample.pick}, blue: random' if sample.hard.any() else 'blue: random'
    filled = 'uses true patch mean and variance' if sample.true_statistics else 'of masked patches'
    if sample.reconstruction is None:
        filled = 'none: the model predicts features'
    return [
        ('Input', input_note),
        ('Difficulty', difficulty),
        ('Mask', mask),
        ('Reconstruction', filled),
    ]


def _tiles(sample: Sample) -> list[np.ndarray]:
    image = _as_rgb(sample.image)
    patch_size = len(image) // len(sample.masked)

    def per_pixel(grid: Tensor) -> np.ndarray:
        return grid.numpy().repeat(patch_size, axis=0).repeat(patch_size, axis=1)

    heat = blank = np.full_like(image, BLANK_COLOR)
    if sample.difficulty is not None:
        # Only the order of scores has meaning, so each image gets the whole colour range.
        scores = per_pixel(sample.difficulty - sample.difficulty.min())
        colors = 255 * matplotlib.colormaps['inferno'](scores / (scores.max() or 1))[..., :3]
        grey = image.mean(axis=-1, keepdims=True)
        heat = (HEAT_OPACITY * colors + (1 - HEAT_OPACITY) * grey).astype(np.uint8)

    covered = image.copy()
    covered[per_pixel(sample.masked)] = RANDOM_COLOR
    covered[per_pixel(sample.hard)] = HARD_COLOR
    filled = blank if sample.reconstruction is None else _as_rgb(sample.reconstruction)
    return [image, heat, covered, filled]


def _as_rgb(pixels: Tensor) -> np.ndarray:
    """Channels last. Images that are not RGB are shown as the mean of their channels."""
    array = pixels.permute(1, 2, 0).numpy()
    if array.shape[-1] == len(HARD_COLOR):
        return array
    return np.asarray(Image.fromarray(array.mean(axis=-1).astype(np.uint8)).convert('RGB'))
