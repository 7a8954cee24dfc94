"""Finding the images in a folder."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from mmengine.dist import is_main_process

from hpm_mm.errors import DataWarning, UsageError, one_line

IMAGE_SUFFIXES = (
    *('.jpg', '.jpeg', '.jpe', '.jfif', '.png', '.webp', '.avif', '.bmp', '.gif'),
    *('.tif', '.tiff', '.ppm', '.pgm', '.pbm', '.pnm'),
)
UNDECODABLE_SUFFIXES = {
    *('.heic', '.heif', '.jp2', '.jxl', '.dcm', '.exr'),
    *('.arw', '.cr2', '.cr3', '.dng', '.nef', '.orf', '.raf', '.rw2'),
}
# What file servers and desktops keep beside the data: thumbnails, snapshots and deleted files.
SYSTEM_FOLDERS = {
    *('lost+found', '__macosx', '$recycle.bin', 'system volume information'),
    *('@eadir', '#recycle', '#snapshot', '@recycle', '@recently-snapshot'),
}
MAX_STEM_BYTES = 200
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
    undecodable: Counter[str] = Counter()
    visited = set()
    for parent, children, names in os.walk(
        root, followlinks=True, onerror=partial(_unlistable, root)
    ):
        place = os.path.realpath(parent)
        if place in visited or (parent != root and 'last_checkpoint' in names):
            children.clear()
            continue
        visited.add(place)
        children[:] = sorted(filter(is_shown, children))
        prefix = os.path.join(parent, '')
        for name in sorted(filter(is_shown, names)):
            suffix = name[name.rfind('.') :].lower().rstrip()
            if suffix in IMAGE_SUFFIXES and not is_panel(name):
                paths.append(prefix + name)
            elif suffix in UNDECODABLE_SUFFIXES:
                undecodable[suffix] += 1
    others = ', '.join(f'{count:,} {suffix}' for suffix, count in undecodable.most_common())
    advice = others and f' Its {others} files are not read: convert them to JPEG or PNG.'
    if not paths:
        raise UsageError(
            f'The folder {root} holds no images ({", ".join(IMAGE_SUFFIXES)}).{advice}'
        )
    if others:
        _warn(f'Not all of {root} is used.{advice}')
    return paths


def panel_name(stem: str) -> str:
    """Short enough for any file system, in whatever script `stem` is."""
    return os.fsencode(stem)[:MAX_STEM_BYTES].decode(errors='ignore').lstrip('.') + PANEL_SUFFIX


def is_panel(name: str) -> bool:
    return name.startswith((PANEL_NAME, CURVES_NAME)) or name.endswith(PANEL_SUFFIX)


def is_shown(name: str) -> bool:
    return not name.startswith('.') and name.lower() not in SYSTEM_FOLDERS


def _unlistable(root: str, error: OSError) -> None:
    problem = f'The folder {error.filename} cannot be listed: {error.strerror}.'
    if error.filename == root or not isinstance(error, PermissionError):
        raise UsageError(problem) from error
    _warn(f'{problem} It is left out.')


def _warn(message: str) -> None:
    """Python shows it once, however often the folder is listed."""
    if is_main_process():
        warnings.warn(one_line(message), DataWarning, stacklevel=1)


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
