"""`hpm pretrain`: from a folder of images to a trained model."""

import gc
import glob
import itertools
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from hpm_mm.apis.configs import load_config
from hpm_mm.apis.folder_config import (
    DEMO_PHOTOS,
    Request,
    new_config,
    resumed_config,
    total_batch,
)
from hpm_mm.apis.probe import Probe
from hpm_mm.apis.training import WORK_DIRS, train, train_in_processes
from hpm_mm.checkpoints import latest_checkpoint
from hpm_mm.datasets.listing import PANEL_NAME
from hpm_mm.engine.precision import resolve_precision
from hpm_mm.engine.runner import refuse_used_work_dir
from hpm_mm.engine.saved_config import save_config
from hpm_mm.errors import UsageError, require_flag

CONFIG_NAME = 'hpm_pretrain.py'


def pretrain(
    images: str | os.PathLike[str] | None = None,
    *,
    model: str | None = None,
    img_size: int | tuple[int, int] | None = None,
    patch_size: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    gpus: int | None = None,
    seed: int | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Pre-train on the folder `images`, or on the demo photos, and return the work dir.

    The arguments are the command's options; `batch_size` is the total over all GPUs.
    """
    require_flag('resume', resume)
    if images == '':
        raise UsageError('IMAGES is empty. Give a folder of images, or nothing for the demo.')
    folder = None if images is None else os.path.realpath(os.path.expanduser(images))
    options = dict(cfg_options or {})
    work_dir = work_dir or options.pop('work_dir', None)
    request = Request(folder, model, img_size, patch_size, epochs, batch_size, gpus, seed, options)
    names_only_a_run = resume and bool(work_dir) and folder is None
    work_dir = Path(work_dir).expanduser() if work_dir else _default_work_dir(folder, resume)
    config_path = work_dir / CONFIG_NAME

    checkpoint = latest_checkpoint(work_dir) if resume else None
    if checkpoint is None:
        if names_only_a_run:  # starting afresh would train the demo
            raise UsageError(f'There is no checkpoint to resume in {work_dir}.')
        refuse_used_work_dir(work_dir)
        cfg, probe = new_config(request)
        if resume:
            print(f'Nothing to resume in {work_dir}: starting afresh.')
        print(_describe(cfg, probe), flush=True)
        del probe
        gc.collect()
        torch.cuda.empty_cache()
    elif config_path.is_file():
        cfg = resumed_config(request, config_path)
        print(f'Resuming from {checkpoint}, up to epoch {cfg.train_cfg.max_epochs}.', flush=True)
    else:
        raise UsageError(
            f'{work_dir} has no {CONFIG_NAME}, so `hpm pretrain` did not start this run. '
            f'Continue it with `hpm train CONFIG --resume`.'
        )

    cfg.work_dir = os.path.abspath(work_dir)
    previous_config = save_config(cfg, config_path)
    try:
        if cfg.num_processes == 1:
            train(config_path, resume=checkpoint is not None)
        else:
            train_in_processes(config_path, cfg.num_processes, resume=checkpoint is not None)
    except Exception:
        # Changes that never trained must not stand in the way of the next resume.
        if previous_config and latest_checkpoint(work_dir) == checkpoint:
            previous_config.replace(config_path)
        raise
    print(
        f'Checkpoint  {latest_checkpoint(work_dir)}\n'
        f'Config      {config_path}\n'
        f'Picture     {work_dir / PANEL_NAME}\n'
        f'Try it      hpm visualize {shlex.quote(str(work_dir))} IMAGES... --out panels'
    )
    return work_dir


def _default_work_dir(folder: str | None, resume: bool) -> Path:
    """A new folder under `work_dirs`, or to resume, that of the last run on the same images."""
    name = 'demo' if folder is None else Path(folder).name or 'images'
    if resume:
        runs = [
            (checkpoint.stat().st_mtime, path.parent)
            for path in WORK_DIRS.glob(f'{glob.escape(name)}*/{CONFIG_NAME}')
            if (checkpoint := latest_checkpoint(path.parent))
            and load_config(path).train_dataloader.dataset.data_root == (folder or str(DEMO_PHOTOS))
        ]
        if runs:
            return max(runs)[1]
    names = itertools.chain([name], (f'{name}-{number}' for number in itertools.count(2)))
    return next(WORK_DIRS / name for name in names if not (WORK_DIRS / name).exists())


def _describe(cfg: Config, probe: Probe) -> str:
    backbone, loader = probe.model.backbone, cfg.train_dataloader
    height, width = backbone.img_size
    batch, epochs = total_batch(cfg), cfg.train_cfg.max_epochs
    steps = epochs * max(probe.num_images // batch, 1)
    counts = cfg.optim_wrapper.accumulative_counts
    seconds = steps * counts * probe.batch_seconds(loader.batch_size, loader.num_workers)
    on_gpu = probe.device.type == 'cuda'
    device = torch.cuda.get_device_name() if on_gpu else probe.device.type.upper()
    if cfg.num_processes > 1:
        device = f'{cfg.num_processes} x {device}'
        seconds *= 1 if on_gpu else cfg.num_processes  # CPU ranks share the same cores
    precision = resolve_precision(cfg.optim_wrapper.precision, probe.device)
    accumulation = f' (accumulated in {counts} parts)' if counts > 1 else ''
    return (
        f'Images      {probe.num_images:,} in {loader.dataset.data_root}\n'
        f'Model       ViT of width {backbone.embed_dims} with {backbone.num_layers} blocks, on '
        f'{height}x{width} pixels in patches of {backbone.patch_size}\n'
        f'Recipe      {epochs} epochs ({steps:,} steps), batch {batch}{accumulation}, '
        f'rate {cfg.optim_wrapper.optimizer.lr:g}, '
        f'warm-up {cfg.param_scheduler.warmup_epochs:g} epochs\n'
        f'Device      {device}, {precision}\n'
        f'Time        about {_duration(seconds)}'
    )


def _duration(seconds: float) -> str:
    for unit, length in (('days', 86400), ('hours', 3600), ('minutes', 60)):
        if seconds >= 1.5 * length:
            return f'{seconds / length:.0f} {unit}'
    return f'{max(round(seconds / 5), 1) * 5} seconds'
