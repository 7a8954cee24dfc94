"""Finding a split's files and folders by the words in their names."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpm_mm.datasets.listing import is_shown
from hpm_mm.errors import UsageError

SPLIT_WORDS = {
    'train': {'train', 'training'},
    'val': {'val', 'valid', 'validation'},
    'test': {'test', 'testing'},
}
TRAINING_SPLITS = ('train', 'val')
IMAGE_WORDS = {'image', 'images', 'img', 'imgs'}
LABEL_WORDS = {'ann', 'annotation', 'annotations', 'gt', 'label', 'labels', 'mask', 'masks'}
MAX_FOLDER_DEPTH = 2


@dataclass
class Layout:
    """A data set's folder. `expected` shows the user what it should hold."""

    root: Path
    expected: str

    def __post_init__(self) -> None:
        if not self.root.is_dir():
            problem = 'is a file, not a folder' if self.root.exists() else 'does not exist'
            raise self.error(f'{self.root} {problem}.')

    def error(self, problem: str) -> UsageError:
        return UsageError(f'{problem} The expected layout is:\n{self.expected}')

    def folders(self, depth: int = MAX_FOLDER_DEPTH) -> list[Path]:
        """The root and the folders down to `depth`, the shallow ones first."""
        levels = [[self.root]]
        for _ in range(depth):
            levels.append([child for parent in levels[-1] for child in subfolders(parent)])
        return [folder for level in levels for folder in level]

    def words(self, path: Path) -> set[str]:
        """'images/train2017' has the words 'images' and 'train'."""
        return set(re.findall('[a-z]+', os.path.relpath(path, self.root).lower()))

    def splits_of(self, path: Path) -> set[str]:
        return {split for split, words in SPLIT_WORDS.items() if words & self.words(path)}

    def only(self, what: str, found: Sequence[Path], usual: Collection[str] = ()) -> Path:
        """The one path among `found`, apart from those inside it.

        Of several, one whose words are all `usual` or a split's wins: 'train' over 'train_old'.
        """
        outermost = [path for path in found if set(path.parents).isdisjoint(found)]
        if not outermost:
            raise self.error(f'{self.root} has no {what}.')
        usual = {'dir', *usual}.union(*SPLIT_WORDS.values())
        best = [path for path in outermost if self.words(path) <= usual] or outermost
        if len(best) > 1:
            names = ', '.join(os.path.relpath(path, self.root) for path in best[:3])
            raise self.error(f'{self.root} has more than one {what}: {names}.')
        return best[0]


def subfolders(parent: Path) -> list[Path]:
    """Sorted, without hidden folders, those of the system, and work dirs."""
    with os.scandir(parent) as entries:
        folders = [Path(entry) for entry in entries if entry.is_dir() and is_shown(entry.name)]
    return sorted(folder for folder in folders if not (folder / 'last_checkpoint').exists())


def read_lines(path: Path) -> list[str]:
    """Those that are not blank, stripped."""
    try:
        lines = path.read_text(encoding='utf-8-sig').splitlines()
    except UnicodeDecodeError as error:
        raise UsageError(f'{path} is not UTF-8 text. Save it again in that encoding.') from error
    return [line.strip() for line in lines if line.strip()]
