"""Images with a class for each pixel: a folder of images and one of label maps for each split."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.registry import DATASETS

from hpm_mm.datasets.label_maps import MAX_CLASSES, find_values, name_of
from hpm_mm.datasets.labelled import LabelledDataset, Record
from hpm_mm.datasets.layout import IMAGE_WORDS, LABEL_WORDS, SPLIT_WORDS, read_lines
from hpm_mm.datasets.listing import list_images
from hpm_mm.errors import UsageError

LABEL_ENDING = re.compile(r'[-_.](gt|labels?|mask|seg)$', re.IGNORECASE)
ADE_FILES = ('objectInfo150.txt', 'sceneCategories.txt')
ADE_FOLDER, ADE_NUM_CLASSES = 'ADEChallengeData2016', 150


@DATASETS.register_module()
class HPMLabelMapFolders(LabelledDataset):
    """The classes are ADE20k's, or else the values that occur in the label maps of both splits.

    Args:
        label_values: Each class's value in the label maps. Given these, none is scanned.
        ignored_value: With `label_values`, the value of pixels that have no class.
    """

    LAYOUT = """\
  DATA/images/train/a.jpg    DATA/annotations/train/a.png
  DATA/images/val/b.jpg      DATA/annotations/val/b.png
DATA/train/images and DATA/train/masks will do too. A line of DATA/classes.txt names each value."""

    def __init__(
        self,
        *args: Any,
        label_values: Sequence[int] | None = None,
        ignored_value: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.label_values, self.ignored_value = list(label_values or []), ignored_value
        super().__init__(*args, **kwargs)

    def read_records(self) -> list[Record]:
        pairs = self._pairs(self.split)
        if not self.label_values:
            self._find_classes()
        self.classes = self.classes or list(map(name_of, self.label_values))
        if len(self.classes) != len(self.label_values) or not 2 <= len(self.classes) <= MAX_CLASSES:
            raise UsageError(
                f'There must be from 2 to {MAX_CLASSES} classes, each with one name, but the label '
                f'maps in {self.layout.root} have the values {self.label_values} and there are '
                f'{len(self.classes)} names.'
            )
        return [dict(img_path=image, seg_map_path=labels) for image, labels in pairs]

    @property
    def settings(self) -> dict[str, Any]:
        return dict(
            super().settings, label_values=self.label_values, ignored_value=self.ignored_value
        )

    def get_data_info(self, index: int) -> Record:
        return super().get_data_info(index) | self.settings

    def _find_classes(self) -> None:
        root, names = self.layout.root, []
        if root.resolve().name == ADE_FOLDER or any((root / name).is_file() for name in ADE_FILES):
            self.label_values, self.ignored_value = list(range(1, ADE_NUM_CLASSES + 1)), 0
            if (table := root / ADE_FILES[0]).is_file():
                names = [line.split('\t')[-1].split(',')[0] for line in read_lines(table)[1:]]
            names = names if len(names) == ADE_NUM_CLASSES else []
        else:
            maps = [labels for split in SPLIT_WORDS for _, labels in self._pairs(split)]
            self.label_values, self.ignored_value = find_values(maps)
            if (table := root / 'classes.txt').is_file():
                names = read_lines(table)
        self.classes = self.classes or names
        if max(self.label_values, default=0) < len(self.classes):  # some classes may not occur
            self.label_values = list(range(len(self.classes)))

    def _pairs(self, split: str) -> list[tuple[str, str]]:
        folders = [f for f in self.layout.folders() if self.layout.splits_of(f) == {split}]
        of_labels = [folder for folder in folders if self.layout.words(folder) & LABEL_WORDS]
        of_images = [
            f for f in folders if self.layout.words(f) & IMAGE_WORDS and f not in of_labels
        ]
        image_dir = self.layout.only(f'folder of {split} images', of_images)
        label_dir = self.layout.only(f'folder of {split} label maps', of_labels)

        images, maps = _by_stem(image_dir), _by_stem(label_dir)
        maps = {LABEL_ENDING.sub('', stem): path for stem, path in maps.items()} | maps
        if missing := [path for stem, path in images.items() if stem not in maps]:
            raise self.layout.error(
                f'{len(missing)} of {len(images)} images have no label map of the same name in '
                f'{label_dir}, such as {missing[0]}.'
            )
        return [(path, maps[stem]) for stem, path in images.items()]


def _by_stem(folder: Path) -> dict[str, str]:
    paths: dict[str, str] = {}
    for path in list_images(folder):
        stem = os.path.splitext(os.path.relpath(path, folder))[0]
        if paths.setdefault(stem, path) != path:
            raise UsageError(f'{paths[stem]} and {path} differ only in their endings. Rename one.')
    return paths
