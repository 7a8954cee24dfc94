"""What `hpm pretrain` and `hpm finetune` share: fill in a config, save it, and train it."""

import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from hpm_mm.apis.loading import model_settings, stated_by
from hpm_mm.apis.processes import run_in_processes
from hpm_mm.apis.request import Request
from hpm_mm.apis.restarts import is_restart
from hpm_mm.apis.summary import describe_run
from hpm_mm.apis.training import train
from hpm_mm.apis.trial import Trial
from hpm_mm.apis.work_dirs import given_back_if_unused, mark_as_own
from hpm_mm.checkpoints import latest_checkpoint, native, read_checkpoint
from hpm_mm.checkpoints.sources import Source, resolve_source
from hpm_mm.datasets.images import COLOR_CHANNELS
from hpm_mm.engine.ownership import holding, refuse_used_work_dir
from hpm_mm.engine.saved_config import save_config
from hpm_mm.errors import UsageError

# A progress bar takes the place of the log, and the rate is chosen for the batch.
FRONT_DOOR_OPTIONS = {
    'default_hooks.progress': dict(type='ProgressBarHook'),
    'console_log_level': 'WARNING',
    'auto_scale_lr.enable': False,
    'num_processes': 1,
}


def start_or_resume(
    request: Request,
    config_path: Path,
    resume: bool,
    new_config: Callable[[Request], tuple[Config, Trial]],
) -> None:
    """Train in the folder of `config_path`."""
    work_dir = config_path.parent
    checkpoint = latest_checkpoint(work_dir) if resume or is_restart() else None
    if checkpoint is None:
        refuse_used_work_dir(work_dir)
        with given_back_if_unused(work_dir):
            cfg, trial = new_config(request)
        if resume:
            print(f'Nothing to resume in {work_dir}: starting afresh.')
        print(describe_run(cfg, trial), flush=True)
        del trial
        gc.collect()
        torch.cuda.empty_cache()
    elif config_path.is_file():
        cfg = request.resumed_config(config_path)
        print(f'Resuming from {checkpoint}, up to epoch {cfg.train_cfg.max_epochs}.', flush=True)
    else:
        raise UsageError(
            f'{work_dir} has no {config_path.name}, so this command did not start that run. '
            f'Continue it with `hpm train CONFIG --resume`.'
        )

    cfg.work_dir = os.path.abspath(work_dir)
    with holding(work_dir):
        previous_config = save_config(cfg, config_path)
        mark_as_own(work_dir, request)
    try:
        if cfg.num_processes == 1:
            train(config_path, resume=checkpoint is not None)
        else:
            flags = ['--launcher=pytorch', *(['--resume'] if checkpoint else [])]
            run_in_processes(cfg.num_processes, 'train', os.path.abspath(config_path), *flags)
    except Exception:
        # Changes that never trained must not stand in the way of the next resume.
        if previous_config and latest_checkpoint(work_dir) == checkpoint:
            previous_config.replace(config_path)
        raise


def real_path(name: str, path: str | os.PathLike[str]) -> str:
    if not os.fspath(path):  # it would stand for the current folder
        raise UsageError(f'The path for {name} is empty.')
    return os.path.realpath(os.path.expanduser(path))


def source_of(checkpoint: Source, resume: bool = False) -> str:
    """`checkpoint` as a config keeps it. A run that resumes no longer needs it to exist."""
    try:
        return resolve_source(checkpoint)
    except UsageError:
        if resume or is_restart():
            return real_path('the checkpoint', checkpoint)
        raise


def read_start(
    source: str, request: Request, encoder_only: bool = False
) -> tuple[str, dict[str, Any]]:
    """What a run's config should name, which for a work dir is one file, and its header."""
    if os.path.isdir(source) and (latest := latest_checkpoint(Path(source))):
        source = str(latest)
    overrides = stated_by(request.cfg_options)
    contents = read_checkpoint(source)
    settings = model_settings(contents, source, overrides, encoder_only)
    if (channels := settings['backbone']['in_channels']) != COLOR_CHANNELS:
        raise UsageError(f'{source} takes {channels} channels, and this command reads RGB images.')
    return source, native.header_of(contents) | dict(model=settings)
