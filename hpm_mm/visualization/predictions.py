"""A downstream model's picture: the image with its labels, and beside it with the prediction."""

from collections import Counter
from collections.abc import Sequence
from colorsys import hsv_to_rgb
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hpm_mm.visualization.panel import FONT_PATH, GAP

LONG_SIDE = 480
TITLE_HEIGHT, FONT_POINTS = 24, 13
MIN_SCORE, MIN_OBJECTS_SHOWN = 0.3, 3
MAX_NAMED_REGIONS = 8
OPACITY = 0.55
GOLDEN_RATIO = 1.618034  # as a step in hue, it keeps neighbouring classes apart

Tile = tuple[str, Image.Image]  # with its title


def draw_prediction(image: Image.Image, sample: Any, classes: Sequence[str] | None) -> Image.Image:
    """`sample` is a data sample of mmpretrain, mmdet or mmseg, in the pixels of `image`."""
    zoom = LONG_SIDE / max(image.size)
    image = image.resize([max(round(side * zoom), 1) for side in image.size])
    names = dict(enumerate(classes or []))
    if 'pred_instances' in sample:
        found = sample.pred_instances
        found = found[found.scores.argsort(descending=True)]
        found = found[: max(int((found.scores >= MIN_SCORE).sum()), MIN_OBJECTS_SHOWN)]
        tiles = [
            ('Labels', _with_objects(image, sample.gt_instances, zoom, names)),
            ('Prediction', _with_objects(image, found, zoom, names)),
        ]
    elif 'pred_sem_seg' in sample:
        tiles = [
            ('Labels', _with_regions(image, sample.gt_sem_seg.data[0].numpy(), names)),
            ('Prediction', _with_regions(image, sample.pred_sem_seg.data[0].numpy(), names)),
        ]
    else:
        truth, guess = int(sample.gt_label), int(sample.pred_label)
        verdict = f'{names.get(guess, guess)} ({sample.pred_score[guess]:.0%})'
        tiles = [(f'Label: {names.get(truth, truth)}    Prediction: {verdict}', image)]
    return _side_by_side(tiles)


def class_color(label: int) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in hsv_to_rgb(label * GOLDEN_RATIO % 1, 0.7, 1))


def _with_objects(
    image: Image.Image, objects: Any, zoom: float, names: dict[int, str]
) -> Image.Image:
    image, labels = image.copy(), objects.labels.tolist()
    if 'masks' in objects:
        masks = getattr(objects.masks, 'masks', objects.masks)  # labels come in a wrapper
        for label, mask in zip(labels, np.asarray(masks), strict=True):
            _tint(image, mask > 0, label)
    pen = ImageDraw.Draw(image)
    boxes = (getattr(objects.bboxes, 'tensor', objects.bboxes) * zoom).tolist()
    for label, box in zip(labels, boxes, strict=True):
        pen.rectangle(box, outline=class_color(label), width=2)
    for index, (label, box) in enumerate(zip(labels, boxes, strict=True)):
        score = f' {objects.scores[index]:.0%}' if 'scores' in objects else ''
        _tag(image, box[:2], f'{names.get(label, label)}{score}', label)
    return image


def _with_regions(image: Image.Image, labels: np.ndarray, names: dict[int, str]) -> Image.Image:
    image = image.copy()
    label_map = Image.fromarray(labels.astype(np.uint8))
    shown = np.asarray(label_map.resize(image.size, Image.Resampling.NEAREST))
    areas = Counter(label for label in shown.ravel().tolist() if label in names)
    for label in areas:
        _tint(image, shown == label, label)
    for label, _ in areas.most_common(MAX_NAMED_REGIONS):
        places = np.argwhere(shown == label)
        top, left = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
        _tag(image, (left, top), names[label], label)
    return image


def _tint(image: Image.Image, region: np.ndarray, label: int) -> None:
    alpha = Image.fromarray(region * np.uint8(255 * OPACITY)).resize(image.size)
    image.paste(class_color(label), mask=alpha)


def _tag(image: Image.Image, corner: Sequence[float], text: str, label: int) -> None:
    pen, font = ImageDraw.Draw(image), _font()
    width, height = font.getbbox(text)[2:]
    left, top = min(corner[0], image.width - width), min(corner[1], image.height - height)
    pen.rectangle((left, top, left + width, top + height), class_color(label))
    pen.text((left, top), text, 'black', font)


def _side_by_side(tiles: Sequence[Tile]) -> Image.Image:
    width, height = tiles[0][1].size
    width = max(width, *(round(_font().getlength(title)) for title, _ in tiles))
    size = (GAP + len(tiles) * (width + GAP), TITLE_HEIGHT + height + GAP)
    picture = Image.new('RGB', size, 'white')
    for index, (title, tile) in enumerate(tiles):
        left = GAP + index * (width + GAP)
        ImageDraw.Draw(picture).text((left, 4), title, 'black', _font())
        picture.paste(tile, (left, TITLE_HEIGHT))
    return picture


def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(FONT_PATH), FONT_POINTS)
