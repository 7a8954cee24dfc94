"""What a user asks of `hpm pretrain` or `hpm finetune`, and how that bears on a config."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from hpm_mm.apis import fitting
from hpm_mm.apis.configs import load_config
from hpm_mm.apis.overrides import apply_options, value_at
from hpm_mm.apis.target_names import config_for_target, name_of_target
from hpm_mm.apis.trial import Trial
from hpm_mm.errors import UsageError, require_count
from hpm_mm.models.backbone import ARCHS, as_sides, resolve_arch

# Where each of a request's fields lives in the config.
CONFIG_KEYS = {
    'images': 'train_dataloader.dataset.data_root',
    'data': 'train_dataloader.dataset.data_root',
    'checkpoint': 'model.backbone.init_cfg.checkpoint',
    'init': 'model.init_cfg.checkpoint',
    'model': 'model.backbone.arch',
    'fast': 'model.neck.predictor_layers',
    'target': 'model.target_generator',
    'knn': 'default_hooks.knn.data_root',
    'img_size': 'model.backbone.img_size',
    'patch_size': 'model.backbone.patch_size',
    'epochs': 'train_cfg.max_epochs',
    'seed': 'randomness.seed',
    'gpus': 'num_processes',
}
POSITIONAL = ('images', 'data', 'checkpoint')
MAY_CHANGE_ON_RESUME = ('epochs', 'gpus')
BATCH_KEYS = ('train_dataloader.batch_size', 'optim_wrapper.accumulative_counts')


@dataclass(kw_only=True)
class Request:
    """None leaves the choice to us."""

    images: str | None = None
    data: str | None = None
    checkpoint: str | None = None
    init: str | None = None
    model: str | None = None
    fast: int | None = None  # the predictor's depth
    target: str | None = None
    knn: str | None = None
    patch_size: int | None = None
    img_size: int | tuple[int, int] | None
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
        given = {name: getattr(self, name) for name in CONFIG_KEYS}
        options = {CONFIG_KEYS[name]: value for name, value in given.items() if value is not None}
        if self.target is not None:
            options[CONFIG_KEYS['target']] = config_for_target(self.target)
        return options

    def choose(self, cfg: Config, choices: dict[str, Any]) -> None:
        """Set `choices`, except where the user's `cfg_options` say otherwise."""
        cfg.merge_from_dict(choices)
        apply_options(cfg, self.cfg_options)

    def fit_batch(self, cfg: Config, trial: Trial, proposal: int, smallest: int = 1) -> None:
        """Choose those of batch size and accumulation that `cfg_options` leave open.

        Args:
            proposal: The total batch, unless the user gave one.
            smallest: What the model needs in one pass, even if memory is short.
        """
        size, counts = (self.cfg_options.get(key) for key in BATCH_KEYS)
        for key, value in zip(BATCH_KEYS, (size, counts), strict=True):
            require_count(key, 1 if value is None else value)
        if size and not self.batch_size:
            return
        batch, processes = self.batch_size or proposal, cfg.num_processes
        largest = size or (
            batch // processes // counts if counts else max(trial.largest_batch(), smallest)
        )
        self.choose(cfg, _batch_options(batch, processes, largest))
        if self.batch_size not in (None, total_batch(cfg)):
            raise UsageError(
                f'--batch-size {batch} is the total of a step, but with {" and ".join(BATCH_KEYS)} '
                f'as in --cfg-options that would be {total_batch(cfg)}.'
            )

    def resumed_config(self, path: Path) -> Config:
        """The saved choices. The epochs and the GPUs may change, and the total batch stays."""
        cfg = load_config(path)
        batch, processes = total_batch(cfg), cfg.num_processes
        for name in (*CONFIG_KEYS, 'batch_size'):
            if (asked := getattr(self, name)) is None:
                continue
            key = CONFIG_KEYS.get(name)
            saved: Any = value_at(cfg, key) if key else batch
            if name in MAY_CHANGE_ON_RESUME:
                cfg.merge_from_dict({key: asked})
            elif not _agrees(name, asked, saved):
                raise UsageError(
                    f'The run in {path.parent} {_disagreement(name, asked, saved)}. Ask for the '
                    f'same, or start a new run in another --work-dir.'
                )
        if cfg.num_processes != processes:
            largest = cfg.train_dataloader.batch_size
            cfg.merge_from_dict(_batch_options(batch, cfg.num_processes, largest))
        apply_options(cfg, self.cfg_options)
        require_gpus(cfg.num_processes)
        return cfg


def total_batch(cfg: Config) -> int:
    per_process = cfg.train_dataloader.batch_size * cfg.optim_wrapper.accumulative_counts
    return per_process * cfg.num_processes


def require_gpus(wanted: int) -> None:
    if 0 < (found := torch.cuda.device_count()) < wanted:
        raise UsageError(f'The run needs {wanted} GPUs, but there are {found}. Use --gpus {found}.')


def _agrees(name: str, asked: Any, saved: Any) -> bool:
    if name == 'img_size':
        return as_sides(asked) == as_sides(saved)
    if name == 'target':
        return name_of_target(config_for_target(asked)) == name_of_target(saved)
    if name == 'model':
        return resolve_arch(asked) == resolve_arch(saved)
    # A work dir's latest checkpoint may be a later one by now.
    return asked == saved or (
        name in ('checkpoint', 'init') and asked == os.path.dirname(saved or '')
    )


def _disagreement(name: str, asked: Any, saved: Any) -> str:
    if name == 'fast':
        return 'was started without --fast, so it cannot resume with it'
    saved = name_of_target(saved) if name == 'target' else saved
    return f'has {_flag(name)} {saved}, so it cannot resume with {asked}'


def _batch_options(batch: int, processes: int, largest: int) -> dict[str, int]:
    if batch % processes:
        raise UsageError(f'A total batch of {batch} does not divide among {processes} GPUs.')
    return dict(zip(BATCH_KEYS, fitting.split_batch(batch // processes, largest), strict=True))


def _flag(name: str) -> str:
    return name.upper() if name in POSITIONAL else f'--{name.replace("_", "-")}'
