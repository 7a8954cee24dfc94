"""Finding the images in a folder."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpm_mm.errors import UsageError

IMAGE_SUFFIXES = (
    *('.jpg', '.jpeg', '.jpe', '.jfif', '.png', '.webp', '.avif', '.bmp', '.gif'),
    *('.tif', '.tiff', '.ppm', '.pgm'),
)
DEMO_PHOTOS = Path(__file__).parents[1] / 'demo_photos'
# The pictures that we draw, which must never pass for data.
PANEL_NAME = 'hard_patches.png'
CURVES_NAME = 'training_curves.png'
PANEL_SUFFIX = '.hpm.png'


def list_images(folder: str | os.PathLike[str]) -> list[str]:
    """Sorted paths of the images at any depth, without hidden files, work dirs and panels."""
    root = os.fspath(Path(folder).expanduser())
    if not os.path.isdir(root):
        problem = 'is a file, not a folder' if os.path.exists(root) else 'does not exist'
        raise UsageError(f'{root} {problem}. Give a folder of images.')

    paths: list[str] = []
    visited = set()
    for parent, children, names in os.walk(root, followlinks=True, onerror=_refuse_unlistable):
        place = os.path.realpath(parent)
        if place in visited or (parent != root and 'last_checkpoint' in names):
            children.clear()
            continue
        visited.add(place)
        children[:] = sorted(filter(is_shown, children))
        paths += [
            os.path.join(parent, name)
            for name in sorted(names)
            if is_shown(name) and name.lower().endswith(IMAGE_SUFFIXES) and not is_panel(name)
        ]
    if not paths:
        raise UsageError(f'The folder {root} holds no images ({", ".join(IMAGE_SUFFIXES)}).')
    return paths


def is_panel(name: str) -> bool:
    return name.startswith((PANEL_NAME, CURVES_NAME)) or name.endswith(PANEL_SUFFIX)


def is_shown(name: str) -> bool:
    return not name.startswith('.') and name != 'lost+found'


def _refuse_unlistable(error: OSError) -> None:
    raise UsageError(f'The folder {error.filename} cannot be listed: {error.strerror}.') from error


class PackedPaths:
    """Paths in one buffer. Reference counts would copy a list of strings into every worker."""

    def __init__(self, paths: Sequence[str]) -> None:
        encoded = list(map(os.fsencode, paths))
        self._buffer = b''.join(encoded)
        self._offsets = np.cumsum([0, *map(len, encoded)])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        return os.fsdecode(self._buffer[self._offsets[index] : self._offsets[index + 1]])
