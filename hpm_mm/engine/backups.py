"""Writing into a work dir without losing what is there."""

import itertools
from pathlib import Path


def write_keeping_older(path: Path, text: str) -> Path | None:
    """A different older file is kept under another name, which is returned."""
    path.parent.mkdir(parents=True, exist_ok=True)
    backup = None
    if path.exists() and path.read_bytes() != text.encode():
        names = (path.with_name(f'{path.name}.{number}.bak') for number in itertools.count(1))
        backup = path.rename(next(name for name in names if not name.exists()))
    path.write_bytes(text.encode())
    return backup
