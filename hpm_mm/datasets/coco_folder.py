"""Images with boxes, and perhaps masks, in a COCO annotation file for each split."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from hpm_mm.datasets.coco_file import CocoImage, CocoObject, read_coco
from hpm_mm.datasets.images import Size, read_size
from hpm_mm.datasets.labelled import LabelledDataset, Record
from hpm_mm.datasets.layout import LABEL_WORDS, SPLIT_WORDS
from hpm_mm.datasets.listing import is_shown
from hpm_mm.errors import UsageError, did_you_mean

NUM_NAMES_TRIED = 50


@DATASETS.register_module()
class HPMCocoFolder(LabelledDataset):
    """Classes go by name, so the splits' ids may differ. Training leaves out images with no object.

    Args:
        ann_file, image_dir: Under `data_root`. By default, found by the split's name in theirs.
    """

    LAYOUT = """\
  DATA/annotations/instances_train.json    DATA/train/a.jpg
  DATA/annotations/instances_val.json      DATA/val/b.jpg
Any name with the word train or val in it will do, as will a COCO file inside each image folder."""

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

        records, has_target = [], False
        for number, (image, file) in enumerate(zip(images, self._files(path, images), strict=True)):
            size = image.size or read_size(file)
            usable = [item for item in image.objects if _is_in_view(item, size)]
            has_target |= (is_useful := not all(item.is_crowd for item in usable))
            if is_useful or self.split != 'train':
                kept = usable if self.split == 'train' else image.objects
                instances = [_instance(item, labels[item.name]) for item in kept]
                where = dict(img_id=number, img_path=file, height=size[0], width=size[1])
                records.append(dict(where, instances=instances))
        if not has_target:
            raise UsageError(
                f'{path} has no object to find. Crowd regions (iscrowd) do not count, nor do boxes '
                f'of under a pixel: a bbox is [left, top, width, height] in pixels.'
            )
        return records

    def _annotation_file(self) -> Path:
        if self.given_file:
            return self.layout.root / os.path.expanduser(self.given_file)
        found = [
            path
            for folder in self.layout.folders()
            for path in sorted(folder.glob('*.[jJ][sS][oO][nN]'))
            if is_shown(path.name) and self.layout.splits_of(path) == {self.split}
        ]
        # COCO has captions and keypoints beside them.
        instances = [path for path in found if path.name.startswith('instances')]
        return self.layout.only(f'annotation file (.json) for {self.split}', instances or found)

    def _files(self, ann_file: Path, images: Sequence[CocoImage]) -> list[str]:
        """Each image's path. All are in one folder, which is never another split's."""
        names = [image.file_name for image in images]
        # A tool may have recorded the folders of its own machine.
        bare_names = list(map(os.path.basename, names))
        spellings = [names, *([bare_names] if len(set(bare_names)) == len(set(names)) else [])]
        if self.given_dir:
            folders = [self.layout.root / os.path.expanduser(self.given_dir)]
        else:
            others = {'test'}.union(*SPLIT_WORDS.values()) - SPLIT_WORDS[self.split]
            folders = [f for f in self.layout.folders() if not self.layout.words(f) & others]
            # Of two with the same file names, one may hold label maps.
            folders.sort(key=lambda folder: bool(self.layout.words(folder) & LABEL_WORDS))

        def rank(files: list[str]) -> tuple[object, ...]:
            found = [file for file in files if os.path.isfile(file)]
            is_own = bool(found) and self.layout.splits_of(Path(found[0]).parent) == {self.split}
            return is_own, len(found)

        step = len(names) // NUM_NAMES_TRIED + 1
        folder, spelling = max(
            ((folder, spelling) for spelling in spellings for folder in folders),
            key=lambda place: rank([os.path.join(place[0], name) for name in place[1][::step]]),
        )
        files = [os.path.join(folder, name) for name in spelling]
        if missing := [
            name for name, file in zip(names, files, strict=True) if not os.path.isfile(file)
        ]:
            raise self.layout.error(
                f'{len(missing)} of the {len(names)} images that {ann_file} lists are not in '
                f'{folder}, such as {missing[0]}.'
            )
        return files


def _is_in_view(item: CocoObject, size: Size) -> bool:
    left, top, right, bottom = item.box
    overlaps = right > 0 and bottom > 0 and left < size[1] and top < size[0]
    return overlaps and right - left >= 1 and bottom - top >= 1


def _instance(item: CocoObject, label: int) -> Record:
    """In mmdet's terms."""
    instance = dict(bbox=item.box, bbox_label=label, ignore_flag=int(item.is_crowd), area=item.area)
    return instance if item.mask is None else dict(instance, mask=item.mask)
