"""A COCO annotation file, in the many forms that labelling tools write, as one tidy form."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpm_mm.datasets.images import Size
from hpm_mm.errors import UsageError

Json = dict[str, Any]
Mask = list[list[float]] | Json  # polygons, or run lengths

MIN_POLYGON_CORNERS = 3


@dataclass
class CocoObject:
    name: str
    box: list[float]  # left, top, right, bottom
    mask: Mask | None
    area: float
    is_crowd: bool


@dataclass
class CocoImage:
    id: str
    file_name: str
    size: Size | None
    objects: list[CocoObject] = field(default_factory=list)


def read_coco(path: Path) -> tuple[list[str], list[CocoImage]]:
    """The class names, in the order of their ids, and the images. Ids may be numbers or text."""
    try:
        content = json.loads(path.read_bytes())
    except (RecursionError, ValueError) as error:
        raise UsageError(f'{path} is not valid JSON: {error}') from error
    for key in ('images', 'annotations', 'categories'):
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise UsageError(f'{path} is not in COCO format: it has no list of {key}.')

    entry = None
    try:
        names: dict[str, str] = {}
        for entry in content['categories']:
            # Classes go by name, so those with none must not become one.
            name = '' if entry['name'] is None else str(entry['name']).strip()
            _add_once(names, _id(entry['id']), name or _id(entry['id']))
        images: dict[str, CocoImage] = {}
        for entry in content['images']:
            _add_once(images, _id(entry['id']), _image(entry))
        for entry in content['annotations']:
            image = _look_up(images, 'image', _id(entry['image_id']))
            name = _look_up(names, 'category', _id(entry['category_id']))
            image.objects.append(_object(entry, name, image))
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        problem = f'it has no {error}' if isinstance(error, KeyError) else error
        raise UsageError(f'{path} has a bad entry, as {problem}: {entry!r:.200}') from error
    # Shorter first puts numbers in their order.
    by_id = sorted(names, key=lambda key: (len(key), key))
    return list(dict.fromkeys(names[key] for key in by_id)), list(images.values())


def _id(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _add_once(known: dict[str, Any], key: str, value: object) -> None:
    if known.setdefault(key, value) != value:
        raise ValueError(f'another has the id {key} too')


def _look_up(known: dict[str, Any], what: str, key: str) -> Any:
    if key not in known:
        raise ValueError(f'no {what} has the id {key}')
    return known[key]


def _image(entry: Json) -> CocoImage:
    height, width = (round(float(entry.get(key) or 0)) for key in ('height', 'width'))
    size = (height, width) if height > 0 and width > 0 else None
    return CocoImage(_id(entry['id']), entry['file_name'].replace('\\', '/'), size)


def _object(entry: Json, name: str, image: CocoImage) -> CocoObject:
    outline = entry.get('segmentation')
    polygons = [] if isinstance(outline, dict) else _polygons(outline or [])
    if entry.get('bbox'):
        left, top, width, height = map(_number, entry['bbox'])
        # A box that was dragged up or to the left has a negative side.
        xs, ys = [left, left + width], [top, top + height]
    elif polygons:
        coordinates = [value for polygon in polygons for value in polygon]
        xs, ys = coordinates[::2], coordinates[1::2]
    elif isinstance(outline, dict):
        left, top, width, height = _run_length_box(outline)
        xs, ys = [left, left + width], [top, top + height]
    else:
        raise ValueError('it has neither a bbox nor a segmentation')
    left, top, right, bottom = box = [min(xs), min(ys), max(xs), max(ys)]

    mask: Mask | None = None
    if isinstance(outline, dict) and outline.get('counts'):
        mask = _run_lengths(outline, image)
    elif polygons:
        # Two points are the corners of a rectangle, or a line that is no more than its box.
        mask = [polygon for polygon in polygons if len(polygon) >= 2 * MIN_POLYGON_CORNERS]
        mask = mask or [[left, top, right, top, right, bottom, left, bottom]]
    area = _number(entry.get('area') or 0)
    is_crowd = str(entry.get('iscrowd')).lower() in ('1', '1.0', 'true')
    return CocoObject(
        name, box, mask, area if area > 0 else (right - left) * (bottom - top), is_crowd
    )


def _number(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(f'{value} is no finite number')
    return number


def _polygons(outline: list[Any]) -> list[list[float]]:
    """From a list of polygons or from one, each a flat list or a list of points."""
    parts = [part for part in outline if part != []]
    if not all(isinstance(part, list) and (len(part) > 2 or len(parts) == 1) for part in parts):
        is_one = not any(isinstance(part, list) and len(part) > 2 for part in parts)
        parts = [parts] if is_one else parts
    polygons = [np.asarray(part, dtype=float).ravel() for part in parts]
    if not all(len(polygon) % 2 == 0 and np.isfinite(polygon).all() for polygon in polygons):
        raise ValueError('its polygon is not made of pairs of numbers')
    return [polygon.tolist() for polygon in polygons]


def _run_lengths(outline: Json, image: CocoImage) -> Json:
    size, counts = [int(side) for side in outline['size']], outline['counts']
    if image.size not in (None, tuple(size)):
        raise ValueError(f'its mask has the size {size}, and {image.file_name} has {image.size}')
    if isinstance(counts, list):
        counts = [int(count) for count in counts]
        if min(counts) < 0 or sum(counts) != math.prod(size):
            raise ValueError('its run lengths do not add up to its size')
    image.size = (size[0], size[1])
    return dict(size=size, counts=counts)


def _run_length_box(outline: Json) -> list[float]:
    from pycocotools import mask  # comes with mmdet

    if isinstance(outline['counts'], list):
        outline = mask.frPyObjects(outline, *outline['size'])
    return mask.toBbox(outline).tolist()
