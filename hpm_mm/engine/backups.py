"""Writing into a work dir without losing what is there."""

import itertools
import shutil
from pathlib import Path

from hpm_mm.checkpoints.work_dir import atomically


def write_keeping_older(path: Path, text: str) -> Path | None:
    """A different older file is kept under another name, which is returned."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.read_bytes() == text.encode():
        return None
    backup = None
    with atomically(path) as draft:
        draft.write_bytes(text.encode())
        if path.exists():
            names = (path.with_name(f'{path.name}.{number}.bak') for number in itertools.count(1))
            backup = shutil.copyfile(path, next(name for name in names if not name.exists()))
    return backup
