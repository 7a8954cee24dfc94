"""The one path for training a config, and for testing one, behind every command and tool."""

import os
import traceback
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.evaluator import DumpResults
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from hpm_mm.apis import restarts
from hpm_mm.apis.configs import load_config
from hpm_mm.apis.overrides import apply_options
from hpm_mm.apis.processes import leave_process_group
from hpm_mm.checkpoints import latest_checkpoint, locate_checkpoint
from hpm_mm.engine.allocator import reusing_memory
from hpm_mm.engine.loop import model_of
from hpm_mm.engine.ownership import holding, refuse_used_work_dir
from hpm_mm.engine.signals import die_with_launcher
from hpm_mm.errors import RunStopped, UsageError, config_mistakes

WORK_DIRS = Path('work_dirs')
RANK_VARIABLES = dict(pytorch='RANK', slurm='SLURM_PROCID', mpi='OMPI_COMM_WORLD_RANK')
TRAINING_KEYS = (
    'train_cfg',
    'train_dataloader',
    'optim_wrapper',
    'param_scheduler',
    'auto_scale_lr',
)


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
    cfg.work_dir = os.path.expanduser(work_dir or _default_work_dir(cfg))
    is_used = latest_checkpoint(Path(cfg.work_dir)) is not None
    if is_used and restarts.is_restart():
        resume = True
    if resume:
        cfg.resume, cfg.load_from = True, None if resume is True else str(resume)
    restarts.note_attempt(is_refused=is_used and not _continues_own_run(cfg))

    is_first = os.environ.get(RANK_VARIABLES.get(launcher, ''), '0') == '0'
    with holding(Path(cfg.work_dir)) if is_first else nullcontext():
        runner = _build_runner(cfg, launcher)
        try:
            runner.train()
        except RunStopped as stop:
            traceback.clear_frames(stop.__traceback__)  # they would keep the process group alive
            _release(runner)
            raise
    _release(runner)
    return runner


def evaluate(
    config: str | os.PathLike[str],
    checkpoint: str | os.PathLike[str],
    *,
    work_dir: str | os.PathLike[str] | None = None,
    predictions: str | os.PathLike[str] | None = None,
    launcher: str = 'none',
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """The metrics of a fine-tuned checkpoint on its config's test data.

    Args:
        work_dir: By default `test` inside the config's run, or else the config's work dir.
        predictions: A `.pkl` file to write them to, as mmengine's `DumpResults` does.
    """
    cfg = load_config(config)
    if not cfg.get('test_dataloader'):
        raise UsageError(
            f'{config} has no test data. To score a pre-training checkpoint, use `hpm knn` or '
            f'`hpm finetune`.'
        )
    apply_options(cfg, cfg_options)
    if not work_dir:
        # A run's own config names the place of its training, which it may have left.
        runs = filter(latest_checkpoint, [Path(cfg.filename).parent, _default_work_dir(cfg)])
        work_dir = next((run / 'test' for run in runs), _default_work_dir(cfg))
    cfg.work_dir = os.path.expanduser(work_dir)
    cfg.resume, cfg.load_from = False, str(locate_checkpoint(checkpoint))
    cfg.merge_from_dict(dict.fromkeys(TRAINING_KEYS))
    cfg.get('default_hooks', {}).pop('progress', None)
    cfg.pop('console_log_level', None)

    runner = _build_runner(cfg, launcher)
    if predictions:
        with config_mistakes():
            runner.test_evaluator.metrics.append(DumpResults(os.fspath(predictions)))
    with reusing_memory():
        metrics = runner.test()
    _release(runner)
    return metrics


def _continues_own_run(cfg: Config) -> bool:
    try:
        if cfg.get('resume') and cfg.get('load_from'):
            refuse_used_work_dir(Path(cfg.work_dir), resumed_file=cfg.load_from)
    except UsageError:
        return False
    return bool(cfg.get('resume'))


def _build_runner(cfg: Config, launcher: str) -> Runner:
    if launcher != 'none':
        die_with_launcher()
    cfg.launcher = launcher
    cfg.setdefault('runner_type', 'HPMRunner')
    return RUNNERS.build(cfg)


def _release(runner: Runner) -> None:
    if runner.distributed:
        runner.model = model_of(runner)  # DDP would keep the group alive
        leave_process_group()


def _default_work_dir(cfg: Config) -> Path:
    return Path(cfg.get('work_dir') or WORK_DIRS / Path(cfg.filename).stem).expanduser()
