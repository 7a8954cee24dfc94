"""One run for each work dir."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpm_mm.checkpoints import latest_checkpoint, locate_checkpoint
from hpm_mm.errors import UsageError

_locks: set[int] = set()


def refuse_used_work_dir(work_dir: Path, resumed_file: str | None = None) -> None:
    """Only a run that resumes from one of a work dir's checkpoints may write more of them."""
    latest = latest_checkpoint(work_dir)
    if latest is None:
        return
    if resumed_file is None:
        raise UsageError(
            f'{work_dir} already holds a run ({latest.name}). Continue it with --resume, or '
            f'choose another --work-dir.'
        )
    if locate_checkpoint(resumed_file).parent.resolve() != latest.parent.resolve():
        raise UsageError(
            f'{work_dir} holds another run than that of {resumed_file}. Choose another --work-dir.'
        )


@contextmanager
def holding(work_dir: Path) -> Iterator[None]:
    """Keeps other runs on this machine out, also before the first checkpoint and on a resume.

    The lock is on the folder itself, so no crash can leave one behind.
    """
    work_dir.mkdir(parents=True, exist_ok=True)
    if sys.platform == 'win32':
        yield
        return
    import fcntl

    _locks.add(folder := os.open(work_dir, os.O_RDONLY))
    try:
        with suppress(OSError):  # some file systems have no locks
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f'A run is training in {work_dir} right now. Stop it first, or choose another '
                    f'--work-dir.'
                ) from None
        yield
    finally:
        _locks.remove(folder)
        os.close(folder)


def _let_go_in_worker() -> None:
    """A loader worker outlives a killed run by seconds, and must not keep its resume out."""
    while _locks:
        os.close(_locks.pop())


if sys.platform != 'win32':
    os.register_at_fork(after_in_child=_let_go_in_worker)
