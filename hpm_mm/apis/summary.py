"""What a command prints before it trains: its choices, and how long the run should take."""

import torch
from mmengine.config import Config

from hpm_mm.apis.request import total_batch
from hpm_mm.apis.target_names import name_of_target
from hpm_mm.apis.trial import Trial
from hpm_mm.engine.precision import resolve_precision


def describe_run(cfg: Config, trial: Trial) -> str:
    backbone, loader = trial.model.backbone, cfg.train_dataloader
    height, width = backbone.img_size
    batch, epochs = total_batch(cfg), cfg.train_cfg.max_epochs
    steps = epochs * trial.steps_per_epoch(batch)
    counts = cfg.optim_wrapper.accumulative_counts
    seconds = steps * counts * trial.batch_seconds(loader.batch_size, loader.num_workers)
    on_gpu = trial.device.type == 'cuda'
    device = torch.cuda.get_device_name() if on_gpu else trial.device.type.upper()
    if cfg.num_processes > 1:
        device = f'{cfg.num_processes} x {device}'
        seconds *= 1 if on_gpu else cfg.num_processes  # CPU ranks share the same cores
    precision = resolve_precision(cfg.optim_wrapper.precision, trial.device)
    held_out = f', and {trial.num_held_out:,} held out' if trial.num_held_out else ''
    accumulation = f' (accumulated in {counts} parts)' if counts > 1 else ''
    return (
        f'Images      {trial.num_images:,} in {loader.dataset.data_root}{held_out}\n'
        f'Model       ViT of width {backbone.embed_dims} with {backbone.num_layers} blocks, on '
        f'{height}x{width} pixels in patches of {backbone.patch_size}\n'
        f'{_describe_target(cfg, trial)}'
        f'Recipe      {epochs} epochs ({steps:,} steps), batch {batch}{accumulation}, '
        f'rate {cfg.optim_wrapper.optimizer.lr:g}, '
        f'warm-up {cfg.param_scheduler.warmup_epochs:g} epochs\n'
        f'{_describe_start(cfg, steps)}'
        f'Device      {device}, {precision}\n'
        f'Time        about {_duration(seconds)}'
    )


def _describe_target(cfg: Config, trial: Trial) -> str:
    if not (target := cfg.model.get('target_generator')):
        return ''
    return (
        f'Target      {name_of_target(target)}, of width {trial.model.target_generator.out_dims}\n'
    )


def _describe_start(cfg: Config, steps: int) -> str:
    start = cfg.model.get('warm_start') or {}
    if not (start.get('new') and start.get('steps')):
        return ''
    part = 'neck' if start['new'] == 'neck' else 'loss predictor'
    rate = cfg.optim_wrapper.optimizer.lr * cfg.optim_wrapper.get('new_lr_mult', 1)
    text = (
        f'Start       the new {part} learns at {rate:.2g}, on its own for {start["steps"]} steps\n'
    )
    if steps <= start['steps'] and start['new'] == 'neck':
        text += '            The run ends before the encoder starts to learn: add --epochs.\n'
    return text


def _duration(seconds: float) -> str:
    for unit, length in (('days', 86400), ('hours', 3600), ('minutes', 60)):
        if seconds >= 1.5 * length:
            return f'{seconds / length:.0f} {unit}'
    return f'{max(round(seconds / 5), 1) * 5} seconds'
