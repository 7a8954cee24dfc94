"""The one training path, behind `tools/train.py`, `hpm train` and `hpm pretrain`."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from torch import distributed

from hpm_mm.apis.configs import load_config
from hpm_mm.apis.overrides import apply_options
from hpm_mm.errors import UsageError

WORK_DIRS = Path('work_dirs')
# When a rank fails, torchrun's own traceback would only bury that rank's message.
TORCHRUN = 'import sys, torch.distributed.run as run; sys.tracebacklimit = 0; run.main()'


def train(
    config: str | os.PathLike[str],
    *,
    work_dir: str | os.PathLike[str] | None = None,
    resume: bool | str = False,
    launcher: str = 'none',
    cfg_options: Mapping[str, Any] | None = None,
) -> Runner:
    """Train a config file, or a shipped config by name.

    Args:
        resume: True for the work dir's latest checkpoint, or a checkpoint's path.
    """
    cfg = load_config(config)
    apply_options(cfg, cfg_options)
    cfg.launcher = launcher
    cfg.work_dir = os.path.expanduser(work_dir or cfg.get('work_dir') or _default_work_dir(cfg))
    if resume:
        cfg.resume, cfg.load_from = True, None if resume is True else str(resume)
    cfg.setdefault('runner_type', 'HPMRunner')

    runner = RUNNERS.build(cfg)
    runner.train()
    if runner.distributed:
        distributed.barrier()
        distributed.destroy_process_group()
    return runner


def train_in_processes(config: Path, num_processes: int, resume: bool) -> None:
    """Train on this machine under torchrun, with one process for each GPU."""
    torchrun = [sys.executable, '-c', TORCHRUN, f'--nproc-per-node={num_processes}']
    any_free_port = ['--rdzv-backend=c10d', '--rdzv-endpoint=127.0.0.1:0', '--local-addr=127.0.0.1']
    command = ['-m', 'hpm_mm', 'train', os.path.abspath(config), '--launcher=pytorch']
    if subprocess.call([*torchrun, *any_free_port, *command, *(['--resume'] if resume else [])]):
        raise UsageError('Training failed. The cause is in the output above.')


def _default_work_dir(cfg: Config) -> Path:
    return WORK_DIRS / Path(cfg.filename).stem
