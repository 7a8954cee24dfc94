"""Images that a pre-training run is scored on, and never trains on."""

import functools
import heapq
import os
import zlib
from contextlib import suppress
from pathlib import Path

from hpm_mm.datasets.layout import SPLIT_WORDS
from hpm_mm.datasets.listing import list_images
from hpm_mm.errors import UsageError


def split_held_out(root: str, count: int, folder: str | None) -> tuple[list[str], list[str]]:
    """(training paths, held-out paths), by the rules of `HPMImageFolder`."""
    if not isinstance(count, int) or count < 0:
        raise UsageError(f'num_held_out must be a whole number from 0, not {count!r}.')
    paths = list_images(root)
    if folder is not None:
        held_out = list_images(folder)
        held_folders = set(map(os.path.realpath, set(map(os.path.dirname, held_out))))
        is_held = functools.cache(lambda parent: os.path.realpath(parent) in held_folders)
        kept = [path for path in paths if not is_held(os.path.dirname(path))]
    elif count:
        # By name, so that the choice survives a move of the folder, and most changes to it.
        start = len(os.path.join(Path(root).expanduser(), ''))
        held_out = heapq.nsmallest(count, paths, lambda path: zlib.crc32(os.fsencode(path[start:])))
        chosen = set(held_out)
        kept = [path for path in paths if path not in chosen]
    else:
        return paths, _validation_split_beside(Path(root).expanduser())
    if not kept:
        raise UsageError(f'All {len(paths)} images in {root} are held out: none is left to train.')
    return kept, held_out


def _validation_split_beside(root: Path) -> list[str]:
    """`val` for `train`, and `val2017` for `train2017`."""
    word = root.name.rstrip('0123456789')
    for name in sorted(SPLIT_WORDS['val']) if word in SPLIT_WORDS['train'] else []:
        folder = root.with_name(name + root.name.removeprefix(word))
        with suppress(UsageError):
            if not folder.resolve().is_relative_to(root.resolve()):
                return list_images(folder)
    return []
