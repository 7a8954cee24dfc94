"""A benchmark's batch, rate and schedule, scaled to a user's data and device."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.config import Config

from hpm_mm.apis import fitting
from hpm_mm.apis.following import LOADERS
from hpm_mm.apis.request import Request, total_batch
from hpm_mm.apis.tasks import Task
from hpm_mm.apis.trial import Trial
from hpm_mm.errors import require_count, require_flag
from hpm_mm.models.backbone import ARCHS

BENCHMARK_GPUS = 8
SHORT_RUN_SAMPLES = 1_000_000  # each of the benchmarks sees more
WARMUP_SHARE = 0.1
NUM_VALIDATIONS = 5


@dataclass
class Paper:
    """A benchmark's own settings. It gives the warm-up in epochs or in steps."""

    batch: int
    rate_per_image: float
    warmup_epochs: float
    warmup_steps: float


def count_epochs(cfg: Config) -> Paper:
    """Turn a benchmark that counts steps into one that counts epochs."""
    scheduler = cfg.param_scheduler
    paper = Paper(
        batch=BENCHMARK_GPUS * cfg.train_dataloader.batch_size,
        rate_per_image=cfg.optim_wrapper.optimizer.lr / cfg.auto_scale_lr.base_batch_size,
        warmup_epochs=scheduler.get('warmup_epochs', math.inf),
        warmup_steps=scheduler.pop('warmup_iters', math.inf),
    )
    if cfg.train_cfg.type == 'HPMStepLoop':
        cfg.train_cfg = dict(type='HPMTrainLoop', max_epochs=1, val_interval=1)
        del scheduler['by_epoch']
        scheduler.update(warmup_epochs=0, convert_to_iter_based=True)
        cfg.default_hooks.checkpoint.update(by_epoch=True, interval=1)
        cfg.log_processor.by_epoch = cfg.default_hooks.logger.log_metric_by_epoch = True
    return paper


def fit(cfg: Config, task: Task, paper: Paper, request: Request, dataset: Any) -> Trial:
    on_gpu, processes = torch.cuda.is_available(), cfg.num_processes
    if not (request.epochs or 'train_cfg.max_epochs' in request.cfg_options):
        cfg.train_cfg.max_epochs = task.epochs(cfg, len(dataset))
    require_count('The number of epochs', epochs := cfg.train_cfg.max_epochs)
    smallest = max(task.min_batch, task.min_pass * processes)
    proposal = fitting.choose_batch(
        len(dataset) * epochs, processes, on_gpu, smallest, max(paper.batch, smallest)
    )
    is_short = cfg.setdefault('short_run', len(dataset) * epochs < SHORT_RUN_SAMPLES)
    require_flag('short_run', is_short)
    if is_short:
        print('Short run   mild augmentation; --cfg-options short_run=False keeps the full recipe')
        task.shorten(cfg)
    request.choose(cfg, {})

    trial = Trial(cfg, dataset)
    request.fit_batch(cfg, trial, proposal, task.min_pass)
    batch, workers = total_batch(cfg), fitting.choose_workers(processes, on_gpu)
    rate, width = paper.rate_per_image * batch, trial.model.backbone.embed_dims
    if is_short or width < ARCHS['base']['embed_dims']:  # no recipe is for a narrower model
        rate = max(rate, task.short_run_rate(batch, width))
    steps_per_epoch = trial.steps_per_epoch(batch)
    warmup = min(WARMUP_SHARE * epochs, paper.warmup_epochs, paper.warmup_steps / steps_per_epoch)
    request.choose(
        cfg,
        {
            'optim_wrapper.optimizer.lr': float(f'{rate:.2g}'),
            'auto_scale_lr.base_batch_size': batch,
            'param_scheduler.warmup_epochs': float(f'{warmup:.2g}'),
            'train_cfg.val_interval': math.ceil(epochs / NUM_VALIDATIONS),
            **{f'{loader}.num_workers': workers for loader in LOADERS},
        },
    )
    return trial
