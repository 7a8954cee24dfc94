"""The config of `hpm pretrain`: a shipped one filled in for a folder, or a saved one taken up."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from hpm_mm.apis import fitting
from hpm_mm.apis.configs import load_config
from hpm_mm.apis.overrides import apply_options
from hpm_mm.apis.probe import Probe
from hpm_mm.errors import UsageError, require_count
from hpm_mm.models.backbone import ARCHS, as_sides

TEMPLATE = 'hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k'
SMALL_DECODERS = {
    'tiny': dict(embed_dims=128, num_layers=4, num_heads=4),
    'small': dict(embed_dims=256, num_layers=4, num_heads=8),
}
DEMO_PHOTOS = Path(__file__).parents[1] / 'demo_photos'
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

# Where each of a request's fields lives in the config.
CONFIG_KEYS = {
    'images': 'train_dataloader.dataset.data_root',
    'model': 'model.backbone.arch',
    'img_size': 'model.backbone.img_size',
    'patch_size': 'model.backbone.patch_size',
    'epochs': 'train_cfg.max_epochs',
    'seed': 'randomness.seed',
    'gpus': 'num_processes',
}
BATCH_KEYS = ('train_dataloader.batch_size', 'optim_wrapper.accumulative_counts')


@dataclass
class Request:
    """What the user asked for. None leaves the choice to us."""

    images: str | None
    model: str | None
    img_size: int | tuple[int, int] | None
    patch_size: int | None
    epochs: int | None
    batch_size: int | None
    gpus: int | None
    seed: int | None
    cfg_options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if self.gpus == 0:
            if torch.cuda.is_available():
                raise UsageError(
                    'To train on the CPU, hide the GPUs: CUDA_VISIBLE_DEVICES= hpm ...'
                )
            self.gpus = 1
        for name in ('patch_size', 'epochs', 'batch_size', 'gpus'):
            if getattr(self, name) is not None:
                require_count(_flag(name), getattr(self, name))
        if self.model not in (*ARCHS, None):
            raise UsageError(f'--model must be one of {", ".join(ARCHS)}, not {self.model!r}.')
        if self.seed is not None and not 0 <= self.seed < 2**32:
            raise UsageError(f'--seed must be from 0 to {2**32 - 1}, not {self.seed}.')

    def as_options(self) -> dict[str, Any]:
        given = {key: getattr(self, name) for name, key in CONFIG_KEYS.items()}
        return {key: value for key, value in given.items() if value is not None}


def new_config(request: Request) -> tuple[Config, Probe]:
    """Choose all that the request leaves open. `cfg_options` win over any choice."""
    cfg = load_config(TEMPLATE)
    on_gpu, is_demo = torch.cuda.is_available(), request.images is None
    if is_demo:
        cfg.merge_from_dict(DEMO_OPTIONS)
    if is_demo and request.model is None:
        cfg.model.backbone.arch = DEMO_ARCH
        cfg.model.neck.update(DEMO_DECODERS)
    else:
        cfg.model.backbone.arch = request.model or ('base' if on_gpu else 'tiny')
        cfg.model.neck.update(SMALL_DECODERS.get(cfg.model.backbone.arch, {}))
    cfg.default_hooks.progress = dict(type='ProgressBarHook')
    cfg.console_log_level = 'WARNING'
    cfg.auto_scale_lr.enable = False
    cfg.num_processes = 1
    _choose(cfg, request, request.as_options())
    if request.patch_size is None:
        patch_size = fitting.choose_patch_size(min(as_sides(cfg.model.backbone.img_size)))
        _choose(cfg, request, {CONFIG_KEYS['patch_size']: patch_size})

    epochs, processes = cfg.train_cfg.max_epochs, cfg.num_processes
    require_count('The number of epochs', epochs)
    _require_gpus(processes)
    probe = Probe(cfg)
    _fit_batch(cfg, request, probe)
    batch = total_batch(cfg)
    _choose(
        cfg,
        request,
        {
            'optim_wrapper.optimizer.lr': fitting.choose_rate(
                batch, probe.model.backbone.embed_dims
            ),
            'auto_scale_lr.base_batch_size': batch,
            'param_scheduler.warmup_epochs': fitting.choose_warmup(epochs),
            'train_dataloader.num_workers': fitting.choose_workers(processes, on_gpu),
        },
    )
    return cfg, probe


def _choose(cfg: Config, request: Request, choices: dict[str, Any]) -> None:
    """Set `choices`, except where the user's `cfg_options` say otherwise."""
    cfg.merge_from_dict(choices)
    apply_options(cfg, request.cfg_options)


def _fit_batch(cfg: Config, request: Request, probe: Probe) -> None:
    """Choose those of batch size and accumulation that `cfg_options` leave open."""
    size, counts = (request.cfg_options.get(key) for key in BATCH_KEYS)
    for key, value in zip(BATCH_KEYS, (size, counts), strict=True):
        require_count(key, 1 if value is None else value)
    if size and not request.batch_size:
        return
    processes, num_samples = cfg.num_processes, probe.num_images * cfg.train_cfg.max_epochs
    batch = request.batch_size or fitting.choose_batch(
        num_samples, processes, on_gpu=torch.cuda.is_available()
    )
    largest = size or (batch // processes // counts if counts else probe.largest_batch())
    _choose(cfg, request, _batch_options(batch, processes, largest))
    if request.batch_size not in (None, total_batch(cfg)):
        raise UsageError(
            f'--batch-size {batch} is the total of a step, but with {" and ".join(BATCH_KEYS)} '
            f'as in --cfg-options that would be {total_batch(cfg)}.'
        )


def resumed_config(request: Request, path: Path) -> Config:
    """The saved choices. The epochs and the GPUs may change, and the total batch stays."""
    cfg = load_config(path)
    batch, processes = total_batch(cfg), cfg.num_processes
    backbone = cfg.model.backbone
    for name, asked, saved in [
        ('images', request.images, cfg.train_dataloader.dataset.data_root),
        ('model', request.model, backbone.arch),
        ('img_size', request.img_size and as_sides(request.img_size), as_sides(backbone.img_size)),
        ('patch_size', request.patch_size, backbone.patch_size),
        ('batch_size', request.batch_size, batch),
        ('seed', request.seed, cfg.randomness.seed),
    ]:
        if asked not in (None, saved):
            raise UsageError(
                f'The run in {path.parent} has {_flag(name)} {saved}, so it cannot resume with '
                f'{asked}. Leave that out, or start a new run in another --work-dir.'
            )
    cfg.merge_from_dict(request.as_options())
    if cfg.num_processes != processes:
        largest = cfg.train_dataloader.batch_size
        cfg.merge_from_dict(_batch_options(batch, cfg.num_processes, largest))
    apply_options(cfg, request.cfg_options)
    _require_gpus(cfg.num_processes)
    return cfg


def total_batch(cfg: Config) -> int:
    per_process = cfg.train_dataloader.batch_size * cfg.optim_wrapper.accumulative_counts
    return per_process * cfg.num_processes


def _batch_options(batch: int, processes: int, largest: int) -> dict[str, int]:
    if batch % processes:
        raise UsageError(f'A total batch of {batch} does not divide among {processes} GPUs.')
    return dict(zip(BATCH_KEYS, fitting.split_batch(batch // processes, largest), strict=True))


def _require_gpus(wanted: int) -> None:
    if 0 < (found := torch.cuda.device_count()) < wanted:
        raise UsageError(f'The run needs {wanted} GPUs, but there are {found}. Use --gpus {found}.')


def _flag(name: str) -> str:
    return 'IMAGES' if name == 'images' else f'--{name.replace("_", "-")}'
