"""Images with one class each: a folder for each class, or ImageNet's list files."""

import os
import unicodedata
from pathlib import Path

from mmengine.registry import DATASETS

from hpm_mm.datasets.labelled import LabelledDataset, Record
from hpm_mm.datasets.layout import TRAINING_SPLITS, read_lines, subfolders
from hpm_mm.datasets.listing import list_images
from hpm_mm.errors import UsageError, did_you_mean


@DATASETS.register_module()
class HPMClassFolders(LabelledDataset):
    """The classes are the folders under `train/`, unless `meta/train.txt` lists the images."""

    LAYOUT = """\
  DATA/train/cat/a.jpg    DATA/val/cat/c.jpg
  DATA/train/dog/b.jpg    DATA/val/dog/d.jpg"""

    def read_records(self) -> list[Record]:
        splits = {*TRAINING_SPLITS, self.split}
        lists = [self.layout.root / 'meta' / f'{split}.txt' for split in splits]
        return self._from_lists(lists) if all(map(Path.is_file, lists)) else self._from_folders()

    def check_files(self) -> None:
        """No file can stop a run: labels by folder cannot fail to line up."""

    def folder(self, split: str) -> Path:
        folders = self.layout.folders(depth=1)
        found = [folder for folder in folders if self.layout.splits_of(folder) == {split}]
        return self.layout.only(f'{split} folder', found)

    def _from_folders(self) -> list[Record]:
        self.classes = self.classes or list(map(_class_name, subfolders(self.folder('train'))))
        folder = self.folder(self.split)
        if len(self.classes) < 2 or not (class_folders := subfolders(folder)):
            raise self.layout.error(f'{folder} needs a folder for each class, and two or more.')
        labels = {name: label for label, name in enumerate(self.classes)}
        for name in set(map(_class_name, class_folders)) - labels.keys():
            raise UsageError(
                f'{folder} has the class {name}, which is none of the training classes.'
                f'{did_you_mean(name, labels)}'
            )

        records, prefix = [], len(os.path.join(folder, ''))
        label_of = {path.name: labels[_class_name(path)] for path in class_folders}
        for path in list_images(folder):
            name, is_nested, _ = path[prefix:].partition(os.sep)
            if not is_nested:
                raise self.layout.error(f"{path} is in no class's folder.")
            if name in label_of:
                records.append(dict(img_path=path, gt_label=label_of[name]))
        return records

    def _from_lists(self, lists: list[Path]) -> list[Record]:
        entries = {path.stem: _read_list(path) for path in lists}
        if not self.classes:
            names = {label: os.path.dirname(name) for name, label in entries['train']}
            count = 1 + max(label for split in entries.values() for _, label in split)
            self.classes = [names.get(label) or str(label) for label in range(count)]
        folder, listed = self.folder(self.split), entries[self.split]
        moved = {}
        if not (folder / listed[0][0]).exists():  # many sort ImageNet's val into class folders
            moved = {os.path.basename(path): path for path in list_images(folder)}
        return [
            dict(img_path=moved.get(name) or os.path.join(folder, name), gt_label=label)
            for name, label in listed
        ]


def _class_name(folder: Path) -> str:
    # macOS spells an accented letter with other code points.
    return unicodedata.normalize('NFC', folder.name)


def _read_list(path: Path) -> list[tuple[str, int]]:
    entries = []
    for line in read_lines(path) or ['']:
        fields = line.rsplit(maxsplit=1)
        if len(fields) != 2 or not fields[1].isdecimal():
            raise UsageError(f'{path} has the line {line!r}, where "IMAGE CLASS_NUMBER" belongs.')
        entries.append((fields[0], int(fields[1])))
    return entries
