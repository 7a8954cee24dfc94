"""Images with boxes, and perhaps masks, in a COCO annotation file for each split."""

import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from hpm_mm.datasets.coco_file import CocoImage, CocoObject, read_coco
from hpm_mm.datasets.images import Size, UnreadableImageError, read_size
from hpm_mm.datasets.labelled import LabelledDataset, Record
from hpm_mm.datasets.layout import IMAGE_WORDS, LABEL_WORDS
from hpm_mm.datasets.listing import is_shown
from hpm_mm.errors import UsageError, did_you_mean

NUM_NAMES_TRIED = 50
FILE_WORDS = {'annotations', 'coco', 'instances', 'json', 'labels', 'result'}
MAX_OVERSHOOT = 1.1  # of an image's side


@DATASETS.register_module()
class HPMCocoFolder(LabelledDataset):
    """Classes go by name, so the splits' ids may differ. Training leaves out images with no object.

    Args:
        ann_file, image_dir: Under `data_root`. By default, found by the split's name in theirs.
    """

    LAYOUT = """\
  DATA/annotations/instances_train.json    DATA/train/a.jpg
  DATA/annotations/instances_val.json      DATA/val/b.jpg
Any name with the word train or val in it will do, as will a COCO file inside each image folder.
Or name them with --cfg-options train_dataloader.dataset.ann_file=FILE and .image_dir=FOLDER."""

    def __init__(
        self, *args: Any, ann_file: str | None = None, image_dir: str | None = None, **kwargs: Any
    ) -> None:
        self.given_file, self.given_dir = ann_file, image_dir
        self.num_objects = self.num_masks = 0
        super().__init__(*args, **kwargs)

    def read_records(self) -> list[Record]:
        path = self._annotation_file()
        names, images = read_coco(path)
        self.classes = self.classes or names
        labels = {name: label for label, name in enumerate(self.classes)}
        objects = [item for image in images for item in image.objects]
        for name in {item.name for item in objects} - labels.keys():
            raise UsageError(
                f"{path} has objects of the class {name}, which is none of the model's."
                f'{did_you_mean(name, labels)}'
            )
        self.num_objects = len(objects)
        self.num_masks = sum(item.mask is not None for item in objects)

        if not objects:
            raise UsageError(f'{path} has no annotations.')
        files, records = self._files(path, images), []
        for number, (image, file) in enumerate(zip(images, files, strict=True)):
            image.size = size = image.size or self._size_of(file)
            usable = [item for item in image.objects if _is_in_view(item, size)]
            if self.split != 'train' or _has_target(image):
                kept = usable if self.split == 'train' else image.objects
                instances = [_instance(item, labels[item.name]) for item in kept]
                where = dict(img_id=number, img_path=file, height=size[0], width=size[1])
                records.append(dict(where, instances=instances))
        _require_boxes_in_pixels(path, images)

        self.notes = [f'{len(objects):,} objects in {path}, on images such as {files[0]}']
        if crowds := sum(item.is_crowd for item in objects):
            self.notes.append(f'{crowds:,} of them are crowd regions, and no objects to find')
        if left_out := len(images) - len(records):
            self.notes.append(f'{left_out:,} images are left out, as they have no object to find')
        return records

    def _size_of(self, file: str) -> Size:
        try:
            return read_size(file)
        except UnreadableImageError:
            return sys.maxsize, sys.maxsize  # the run will name the file, and pass over it

    def _annotation_file(self) -> Path:
        if self.given_file:
            return self.layout.root / os.path.expanduser(self.given_file)
        found = [
            path
            for folder in self.layout.folders()
            for path in sorted(folder.glob('*.[jJ][sS][oO][nN]'))
            if is_shown(path.name) and self.layout.splits_of(path) == {self.split}
        ]
        return self.layout.only(f'annotation file (.json) for {self.split}', found, FILE_WORDS)

    def _files(self, ann_file: Path, images: Sequence[CocoImage]) -> list[str]:
        """Each image's path. All are in one folder, which is never another split's."""
        names = [image.file_name for image in images]
        # A tool may have recorded the folders of its own machine.
        bare_names = list(map(os.path.basename, names))
        spellings = [names, *([bare_names] if len(set(bare_names)) == len(set(names)) else [])]
        if self.given_dir:
            folders = [self.layout.root / os.path.expanduser(self.given_dir)]
        else:
            folders = [f for f in self.layout.folders() if self.layout.splits_of(f) <= {self.split}]

        # Of folders with the same file names, some may hold masks, depth maps or drawings.
        step, places = len(names) // NUM_NAMES_TRIED + 1, []
        for spelling, folder in itertools.product(spellings, folders):
            if found := list(filter(Path.is_file, (folder / name for name in spelling[::step]))):
                words = self.layout.words(home := found[0].parent)
                is_own = self.layout.splits_of(home) == {self.split}
                rank = [not words & LABEL_WORDS, is_own, len(found), bool(words & IMAGE_WORDS)]
                places.append(([*rank, -len(words)], home.resolve(), folder, spelling))
        if not places:
            raise self.layout.error(
                f'None of the images that {ann_file} lists, such as {names[0]}, is in '
                f'a folder for {self.split}.'
            )
        best, home, folder, spelling = max(places, key=lambda place: place[0])
        for rival in {place[1] for place in places if place[0] == best} - {home}:
            raise self.layout.error(f'Both {home} and {rival} have the images of {ann_file}.')

        files = [os.path.join(folder, name) for name in spelling]
        if missing := [
            name for name, file in zip(names, files, strict=True) if not os.path.isfile(file)
        ]:
            raise self.layout.error(
                f'{len(missing)} of the {len(names)} images that {ann_file} lists are not in '
                f'{folder}, such as {missing[0]}.'
            )
        return files


def _require_boxes_in_pixels(path: Path, images: Sequence[CocoImage]) -> None:
    meaning = "A bbox is [left, top, width, height] in the image's own pixels."
    outside = [
        item.box[2] > MAX_OVERSHOOT * image.size[1] or item.box[3] > MAX_OVERSHOOT * image.size[0]
        for image in images
        for item in image.objects
        if image.size
    ]
    if 3 * sum(outside) > len(outside):
        raise UsageError(
            f'In {path}, {sum(outside)} of {len(outside)} boxes reach far outside their images. '
            f'{meaning}'
        )
    if not any(map(_has_target, images)):
        raise UsageError(
            f'{path} has no object to find. Crowd regions (iscrowd) do not count, nor do boxes of '
            f'under a pixel. {meaning}'
        )


def _has_target(image: CocoImage) -> bool:
    size = image.size or (0, 0)
    return any(_is_in_view(item, size) and not item.is_crowd for item in image.objects)


def _is_in_view(item: CocoObject, size: Size) -> bool:
    left, top, right, bottom = item.box
    overlaps = right > 0 and bottom > 0 and left < size[1] and top < size[0]
    return overlaps and right - left >= 1 and bottom - top >= 1


def _instance(item: CocoObject, label: int) -> Record:
    """In mmdet's terms."""
    instance = dict(bbox=item.box, bbox_label=label, ignore_flag=int(item.is_crowd), area=item.area)
    return instance if item.mask is None else dict(instance, mask=item.mask)
