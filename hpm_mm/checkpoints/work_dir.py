"""The checkpoints in a run's work dir. A crash at any moment leaves each file whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

POINTER_NAME = 'last_checkpoint'
PARTIAL_SUFFIX = '.partial'


def latest_checkpoint(work_dir: Path) -> Path | None:
    """The file that `last_checkpoint` names, or failing that the newest that a run saved."""
    pointer = work_dir / POINTER_NAME
    if pointer.is_file():
        named = Path(os.fsdecode(pointer.read_bytes()).strip())
        # The path is absolute, but a moved or copied work dir must use its own file.
        for path in (work_dir / named.name, named):
            if path.is_file():
                return path
    saved = [*work_dir.glob('epoch_*.pth'), *work_dir.glob('iter_*.pth')]
    return max(saved, key=lambda path: path.stat().st_mtime, default=None)


def point_to(checkpoint: str, work_dir: Path) -> None:
    with atomically(work_dir / POINTER_NAME) as draft:
        draft.write_bytes(os.fsencode(checkpoint))


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Write to the given path. It becomes `path` once all of it is on the disk."""
    draft = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        yield draft
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # some file systems cannot flush a folder
        _flush(path.parent)


def remove_partial_files(work_dir: Path) -> None:
    """Those of a run that was killed while it saved."""
    for path in work_dir.glob(f'*.pth{PARTIAL_SUFFIX}'):
        path.unlink()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
