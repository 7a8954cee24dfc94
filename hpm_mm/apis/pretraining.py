"""`hpm pretrain`: from a folder of images to a trained model."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from hpm_mm.apis import continuing, fitting, front_door
from hpm_mm.apis.configs import load_config
from hpm_mm.apis.overrides import value_at
from hpm_mm.apis.request import CONFIG_KEYS, Request, require_gpus, total_batch
from hpm_mm.apis.trial import Trial
from hpm_mm.apis.work_dirs import choose_work_dir
from hpm_mm.checkpoints import latest_checkpoint
from hpm_mm.datasets.listing import CURVES_NAME, DEMO_PHOTOS, PANEL_NAME
from hpm_mm.engine.hooks.compiling import repays_compiling
from hpm_mm.engine.hooks.results import METRICS_NAME
from hpm_mm.errors import UsageError, require_count, require_flag
from hpm_mm.models import TimmTarget
from hpm_mm.models.backbone import ARCHS, as_sides
from hpm_mm.models.timm_vit import patch_size_of

CONFIG_NAME = 'hpm_pretrain.py'
RESULTS = dict(Config=CONFIG_NAME, Picture=PANEL_NAME, Curves=CURVES_NAME, Metrics=METRICS_NAME)
TEMPLATE = 'hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k'
FAST_PREDICTOR_LAYERS = 2
DEMO_OPTIONS = {
    'model.backbone.img_size': 64,
    'train_cfg.max_epochs': 900,
    'train_dataloader.dataset.data_root': str(DEMO_PHOTOS),
    # With so little augmentation, a minute is enough to see the photos come back.
    'train_dataloader.dataset.crop_area': (0.8, 1.0),
    'train_dataloader.dataset.flip_prob': 0.0,
}
# Smaller than 'tiny', which would not get far in a minute.
DEMO_ARCH = dict(embed_dims=96, num_layers=3, num_heads=3)
DEMO_DECODERS = dict(embed_dims=64, num_layers=2, num_heads=2)


def pretrain(
    images: str | os.PathLike[str] | None = None,
    *,
    model: str | None = None,
    img_size: int | tuple[int, int] | None = None,
    patch_size: int | None = None,
    init: str | os.PathLike[str] | None = None,
    fast: bool = False,
    target: str | None = None,
    knn: str | os.PathLike[str] | None = None,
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
    require_flag('fast', fast)
    if images == '':
        raise UsageError('IMAGES is empty. Give a folder of images, or nothing for the demo.')
    if init is not None and images is None and not resume:
        raise UsageError('--init needs IMAGES: the folder on which to continue training.')
    folder = None if images is None else front_door.real_path('IMAGES', images)
    options = dict(cfg_options or {})
    work_dir = work_dir or options.pop('work_dir', None)
    request = Request(
        images=folder,
        model=model,
        img_size=img_size,
        patch_size=patch_size,
        init=None if init is None else front_door.source_of(init, resume),
        fast=FAST_PREDICTOR_LAYERS if fast else None,
        target=target,
        knn=None if knn is None else front_door.real_path('--knn', knn),
        epochs=epochs,
        batch_size=batch_size,
        gpus=gpus,
        seed=seed,
        cfg_options=options,
    )
    if work_dir:
        work_dir = Path(work_dir).expanduser()
        if resume and folder is None and not latest_checkpoint(work_dir):
            # Starting afresh would train the demo.
            raise UsageError(f'There is no checkpoint to resume in {work_dir}.')
    else:
        name = 'demo' if folder is None else Path(folder).name or 'images'
        work_dir = choose_work_dir(name, CONFIG_NAME, folder or str(DEMO_PHOTOS), request, resume)

    front_door.start_or_resume(request, work_dir / CONFIG_NAME, resume, _new_config)
    print(f'Checkpoint  {latest_checkpoint(work_dir)}')
    for label, file_name in RESULTS.items():
        if (work_dir / file_name).exists():
            print(f'{label:12}{work_dir / file_name}')
    print(f'Try it      hpm visualize {shlex.quote(str(work_dir))} IMAGES... --out panels')
    return work_dir


def _new_config(request: Request) -> tuple[Config, Trial]:
    """Choose all that the request leaves open. `cfg_options` win over any choice."""
    cfg = load_config(TEMPLATE)
    on_gpu, is_demo = torch.cuda.is_available(), request.images is None
    if is_demo:
        cfg.merge_from_dict(DEMO_OPTIONS)
    asked = request.as_options()
    if request.init:
        asked = continuing.start_from_checkpoint(cfg, request)
    elif is_demo and request.model is None:
        cfg.model.backbone.arch = DEMO_ARCH
        cfg.model.neck.update(DEMO_DECODERS)
    else:
        cfg.model.backbone.arch = request.model or ('base' if on_gpu else 'tiny')
        cfg.model.neck.update(fitting.choose_decoders(ARCHS[cfg.model.backbone.arch]['embed_dims']))
    request.choose(cfg, front_door.FRONT_DOOR_OPTIONS | asked)
    if request.patch_size is None and not request.init:
        request.choose(cfg, {CONFIG_KEYS['patch_size']: _default_patch_size(cfg)})

    epochs, processes = cfg.train_cfg.max_epochs, cfg.num_processes
    require_count('The number of epochs', epochs)
    require_gpus(processes)
    trial = Trial(cfg)
    _fit_monitors(cfg, request, trial)
    request.fit_batch(
        cfg, trial, fitting.choose_batch(trial.num_images * epochs, processes, on_gpu)
    )
    batch = total_batch(cfg)
    request.choose(
        cfg,
        {
            'optim_wrapper.optimizer.lr': fitting.choose_rate(
                batch, trial.model.backbone.embed_dims
            ),
            'auto_scale_lr.base_batch_size': batch,
            'param_scheduler.warmup_epochs': fitting.choose_warmup(epochs),
            'train_dataloader.num_workers': fitting.choose_workers(processes, on_gpu),
        },
    )
    if cfg.compile_blocks == 'auto':
        iterations = epochs * trial.steps_per_epoch(batch)
        iterations *= cfg.optim_wrapper.accumulative_counts
        cfg.compile_blocks = repays_compiling(iterations, trial.device)
    if request.init:
        continuing.fit_recipe(cfg, request, trial)
    if isinstance(target := trial.model.target_generator, TimmTarget):  # for a resume elsewhere
        cfg.model.target_generator.update({k: v for k, v in target.source.items() if v})
    return cfg, trial


def _fit_monitors(cfg: Config, request: Request, trial: Trial) -> None:
    num_samples = trial.num_images * cfg.train_cfg.max_epochs
    num_watched = fitting.choose_watched(num_samples // cfg.num_processes)
    choices = {
        'default_hooks.monitor.num_images': num_watched,
        'default_hooks.knn.max_images': fitting.choose_knn_images(num_samples),
    }
    request.choose(cfg, {k: v for k, v in choices.items() if value_at(cfg, k.rpartition('.')[0])})
    num_watched = value_at(cfg, 'default_hooks.monitor.num_images')
    if isinstance(num_watched, int) and num_watched > 0 and trial.num_held_out == 0:
        key = 'train_dataloader.dataset.num_held_out'
        request.choose(cfg, {key: fitting.choose_held_out(trial.num_images, num_watched)})
        trial.num_held_out = value_at(cfg, key)
        trial.num_images -= trial.num_held_out


def _default_patch_size(cfg: Config) -> int:
    target = cfg.model.get('target_generator') or {}
    if isinstance(target, dict) and target.get('type') == 'TimmTarget' and 'model' in target:
        return patch_size_of(target['model'], has_own_weights=not target.get('checkpoint'))
    return fitting.choose_patch_size(min(as_sides(cfg.model.backbone.img_size)))
