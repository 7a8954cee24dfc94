"""An export or a release appears whole or not at all, and replaces nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpm_mm.errors import UsageError


def unused_path(out: str | os.PathLike[str]) -> Path:
    if not os.fspath(out):
        raise UsageError('The output path is empty.')
    path = Path(os.path.expanduser(out))
    if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise UsageError(f'{path} already exists, and is never overwritten. Choose another name.')
    return path


@contextmanager
def staged(path: Path, is_folder: bool) -> Iterator[Path]:
    """A place in which to write what is then moved to `path`."""
    parent = path if path.is_dir() else path.parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix='.partial-') as scratch:
        draft = Path(scratch, path.name or 'draft')
        if is_folder:
            draft.mkdir()
        yield draft
        if parent is path:
            for file in list(draft.iterdir()):
                file.rename(path / file.name)
        else:
            draft.rename(path)
