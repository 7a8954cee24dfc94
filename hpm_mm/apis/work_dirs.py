"""Which folder under `work_dirs` a command uses when it is given none."""

import glob
import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpm_mm.apis.configs import load_config
from hpm_mm.apis.request import Request
from hpm_mm.apis.restarts import is_restart
from hpm_mm.apis.training import WORK_DIRS
from hpm_mm.checkpoints import latest_checkpoint

JOB_NAME = '.job'


def choose_work_dir(
    name: str, config_name: str, data_root: str, request: Request, resume: bool
) -> Path:
    """A restarted job gets the one that this very command had: other jobs may use the same data."""
    candidates = sorted(WORK_DIRS.glob(f'{glob.escape(name)}*/'))
    if is_restart():
        marks = [path / JOB_NAME for path in candidates]
        if own := [mark for mark in marks if mark.is_file() and mark.read_text() == _job(request)]:
            return max(own, key=os.path.getmtime).parent
    runs = [
        (checkpoint.stat().st_mtime, path)
        for path in (candidates if resume else [])
        if (path / config_name).is_file()
        and (checkpoint := latest_checkpoint(path))
        and load_config(path / config_name).train_dataloader.dataset.data_root == data_root
    ]
    return max(runs)[1] if runs else new_work_dir(name)


def new_work_dir(name: str) -> Path:
    """Made at once, so that commands which start together get different ones."""
    WORK_DIRS.mkdir(exist_ok=True)
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (path := WORK_DIRS / (f'{name}-{number}' if number > 1 else name)).mkdir()
            break
    return path


@contextmanager
def given_back_if_unused(work_dir: Path) -> Iterator[None]:
    """A command that fails before it writes anything leaves no folder under `work_dirs`."""
    try:
        yield
    except BaseException:
        if work_dir.parent == WORK_DIRS:
            with suppress(OSError):
                work_dir.rmdir()
                WORK_DIRS.rmdir()
        raise


def mark_as_own(work_dir: Path, request: Request) -> None:
    (work_dir / JOB_NAME).write_text(_job(request))


def _job(request: Request) -> str:
    return hashlib.sha256(ascii([os.environ.get('SLURM_JOB_ID'), request]).encode()).hexdigest()
