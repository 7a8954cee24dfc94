"""Small labelled data sets, in which an object's colour gives its class."""

import json

import numpy as np
from PIL import Image

COLORS = {'red': (220, 30, 30), 'green': (30, 200, 30), 'blue': (30, 30, 220)}
COUNTS = {'train': 8, 'val': 5}


def save(pixels, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def save_sideways(pixels, path):
    """As a camera does: turned, with an EXIF tag that turns it back."""
    image = Image.fromarray(np.rot90(pixels))
    exif = image.getexif()
    exif[0x0112] = 6
    save(image, path, exif=exif)


def scenes(split):
    """(name, pixels, class number, (left, top, width, height)): a rectangle on grey noise."""
    rng = np.random.default_rng(len(split))
    for index in range(COUNTS[split]):
        pixels = rng.integers(100, 140, size=(48 + 4 * index, 64, 3), dtype=np.uint8)
        left, top, width, height = (
            *rng.integers(4, 16, 2).tolist(),
            *rng.integers(22, 32, 2).tolist(),
        )
        label = index % len(COLORS)
        pixels[top : top + height, left : left + width] = list(COLORS.values())[label]
        yield f'{index}.png', pixels, label, (left, top, width, height)


def write_class_folders(root):
    for split in COUNTS:
        for name, pixels, label, _ in scenes(split):
            save(pixels, root / split / list(COLORS)[label] / name)
    return root


def coco_content(split):
    images, annotations = [], []
    for index, (name, pixels, label, (x, y, w, h)) in enumerate(scenes(split), start=1):
        images.append(dict(id=index, file_name=name, height=len(pixels), width=pixels.shape[1]))
        outline = [[x, y, x + w, y, x + w, y + h, x, y + h]]
        ids = dict(id=index, image_id=index, category_id=2 * label + 1)
        annotations.append(
            dict(ids, bbox=[x, y, w, h], segmentation=outline, area=w * h, iscrowd=0)
        )
    categories = [dict(id=2 * label + 1, name=name) for label, name in enumerate(COLORS)]
    return dict(images=images, annotations=annotations, categories=categories)


def write_coco(root, file='annotations/instances_{}2017.json', folder='{}2017', edit=None):
    for split in COUNTS:
        for name, pixels, _, _ in scenes(split):
            save(pixels, root / folder.format(split) / name)
        content = coco_content(split)
        if edit:
            edit(content)
        (path := root / file.format(split)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    return root


def label_maps(split):
    """0 for the background, and from 1 on for the colours."""
    for name, pixels, label, (left, top, width, height) in scenes(split):
        labels = np.zeros(pixels.shape[:2], np.uint8)
        labels[top : top + height, left : left + width] = 1 + label
        yield name, pixels, labels


def write_label_maps(root, images='images/{}', maps='annotations/{}', encode=lambda labels: labels):
    for split in COUNTS:
        for name, pixels, labels in label_maps(split):
            save(pixels, root / images.format(split) / name)
            save(encode(labels), root / maps.format(split) / name)
    return root
