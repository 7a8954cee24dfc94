"""Images with a class for each pixel: a folder of images and one of label maps for each split."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import DATASETS

from hpm_mm.datasets.label_maps import COLOR_FLAG, MAX_CLASSES, find_values, name_of, value_of
from hpm_mm.datasets.labelled import LabelledDataset, Record
from hpm_mm.datasets.layout import IMAGE_WORDS, LABEL_WORDS, TRAINING_SPLITS, read_lines
from hpm_mm.datasets.listing import list_images
from hpm_mm.errors import UsageError, some_of

LABEL_ENDING = re.compile(r'[-_.](gt|labels?|mask|seg)$', re.IGNORECASE)
NAMED_VALUE = re.compile(r'(\d+|#[0-9a-fA-F]{6})[\s,:;=]+(.+)')
ADE_FILES = ('objectInfo150.txt', 'sceneCategories.txt')
ADE_FOLDER, ADE_NUM_CLASSES = 'ADEChallengeData2016', 150


@DATASETS.register_module()
class HPMLabelMapFolders(LabelledDataset):
    """The classes are ADE20k's, or else the values that occur in the label maps of both splits.

    Args:
        label_values: Each class's value in the label maps. Given these, none is scanned.
        ignored_values: Those of pixels that have no class.
    """

    LAYOUT = """\
  DATA/images/train/a.jpg    DATA/annotations/train/a.png
  DATA/images/val/b.jpg      DATA/annotations/val/b.png
DATA/train/images and DATA/train/masks will do too. Lines such as "3 car" in DATA/classes.txt
give the classes names."""

    def __init__(
        self,
        *args: Any,
        label_values: Sequence[int] | None = None,
        ignored_values: Sequence[int] | int = (),
        **kwargs: Any,
    ) -> None:
        self.label_values = list(label_values or [])
        self.ignored_values = np.ravel(ignored_values).tolist()
        super().__init__(*args, **kwargs)

    def read_records(self) -> list[Record]:
        pairs = self._pairs(self.split)
        if not (self.label_values and self.classes):
            names = self._names_by_value()
            values = self.label_values or [v for v in names if v not in self.ignored_values]
            self.classes = self.classes or [names.get(v, name_of(v)) for v in values]
            self.label_values = values
        if len(self.classes) != len(self.label_values) or not 2 <= len(self.classes) <= MAX_CLASSES:
            raise UsageError(
                f'There must be from 2 to {MAX_CLASSES} classes, each with one name, but the label '
                f'maps in {self.layout.root} have the values {self.label_values} and there are '
                f'{len(self.classes)} names.'
            )
        for value in set(self.label_values) & set(self.ignored_values):
            raise UsageError(f'{value} is in both label_values and ignored_values.')

        meanings = zip(map(name_of, self.label_values), self.classes, strict=True)
        shown = [name if name == value else f'{value} = {name}' for value, name in meanings]
        ignored = ', '.join(map(name_of, self.ignored_values)) or 'none'
        self.notes = [
            f'values {some_of(shown, 12)} in {os.path.dirname(pairs[0][1])}; ignored: {ignored}'
        ]
        return [dict(img_path=image, seg_map_path=labels) for image, labels in pairs]

    @property
    def settings(self) -> dict[str, Any]:
        return dict(
            super().settings, label_values=self.label_values, ignored_values=self.ignored_values
        )

    def get_data_info(self, index: int) -> Record:
        return super().get_data_info(index) | self.settings

    def _names_by_value(self) -> dict[int, str]:
        """Of every class. What the data says to ignore joins `ignored_values`."""
        root, values, ignored = self.layout.root, self.label_values, []
        if root.resolve().name == ADE_FOLDER or any((root / name).is_file() for name in ADE_FILES):
            names, ignored = _ade_names(root / ADE_FILES[0]), [0]
        else:
            if not values:
                maps = [labels for split in TRAINING_SPLITS for _, labels in self._pairs(split)]
                values, ignored = find_values(maps)
            names = {value: name_of(value) for value in values}
            if (root / 'classes.txt').is_file():
                names |= _read_names(root / 'classes.txt', values)
        ignored = [value for value in ignored if value not in names]
        self.ignored_values = sorted({*self.ignored_values, *ignored})
        return dict(sorted(names.items()))

    def _pairs(self, split: str) -> list[tuple[str, str]]:
        folders = [f for f in self.layout.folders() if self.layout.splits_of(f) == {split}]
        of_labels = [folder for folder in folders if self.layout.words(folder) & LABEL_WORDS]
        of_images = [
            f for f in folders if self.layout.words(f) & IMAGE_WORDS and f not in of_labels
        ]
        image_dir = self.layout.only(f'folder of {split} images', of_images, IMAGE_WORDS)
        label_dir = self.layout.only(f'folder of {split} label maps', of_labels, LABEL_WORDS)

        images, maps = _by_stem(image_dir), _by_stem(label_dir)
        maps = {LABEL_ENDING.sub('', stem): path for stem, path in maps.items()} | maps
        if missing := [path for stem, path in images.items() if stem not in maps]:
            raise self.layout.error(
                f'{len(missing)} of {len(images)} images have no label map of the same name in '
                f'{label_dir}, such as {missing[0]}.'
            )
        return [(path, maps[stem]) for stem, path in images.items()]


def _ade_names(table: Path) -> dict[int, str]:
    rows = [line.split(maxsplit=4) for line in read_lines(table)] if table.is_file() else []
    names = {row[0]: row[-1].split(',')[0] for row in rows}
    return {value: names.get(str(value), str(value)) for value in range(1, ADE_NUM_CLASSES + 1)}


def _read_names(path: Path, values: Sequence[int]) -> dict[int, str]:
    """From lines 'VALUE NAME', or from names alone where their order can mean only one thing."""
    lines = read_lines(path)
    matches = [match for line in lines if (match := NAMED_VALUE.fullmatch(line))]
    if len(matches) == len(lines):
        return {value_of(match[1]): match[2] for match in matches}
    if max(values) < len(lines):  # some classes may not occur
        return dict(enumerate(lines))
    if len(values) == len(lines) and max(values) < COLOR_FLAG:
        return dict(zip(values, lines, strict=True))
    raise UsageError(
        f'The {len(lines)} names in {path} cannot be matched to the values '
        f'{some_of(list(map(name_of, values)), 12)}. Start each line with its value, as in "3 car" '
        f'or "#ff0000 car".'
    )


def _by_stem(folder: Path) -> dict[str, str]:
    paths: dict[str, str] = {}
    for path in list_images(folder):
        stem = os.path.splitext(os.path.relpath(path, folder))[0]
        if paths.setdefault(stem, path) != path:
            raise UsageError(f'{paths[stem]} and {path} differ only in their endings. Rename one.')
    return paths
