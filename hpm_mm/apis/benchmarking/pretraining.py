"""Pre-training steps through real runners, with their hooks and logs, on images in memory."""

from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest import mock

import mmpretrain
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from mmpretrain.structures import DataSample
from torch.utils.data import Dataset

from hpm_mm.apis import fitting
from hpm_mm.apis.benchmarking import arithmetic
from hpm_mm.apis.benchmarking.plain_hpm import PlainEMAHook, PlainHPM
from hpm_mm.apis.benchmarking.setting import Setting
from hpm_mm.apis.benchmarking.turns import Contender, EndTurn
from hpm_mm.apis.configs import load_config
from hpm_mm.apis.pretraining import FAST_PREDICTOR_LAYERS, TEMPLATE
from hpm_mm.datasets.images import COLOR_CHANNELS
from hpm_mm.engine.precision import wrapper_config
from hpm_mm.models import HardPatchMasking
from hpm_mm.models.backbone import as_sides

FAST_RECIPE = 'hpm_vit-base-p16-fast_8xb256-amp-coslr-200e_in1k'
MAE_MODE = 'hpm_vit-base-p16-pixel-baseline_8xb256-amp-coslr-200e_in1k'
STOCK_MAE = Path(mmpretrain.__file__).with_name('.mim') / 'configs' / 'mae'
STOCK_MAE /= 'mae_vit-base-p16_8xb512-amp-coslr-400e_in1k.py'
# As at the end of a run, so that the teacher is at work.
MASKING = HardPatchMasking(hard_share=(0.5, 0.5))
BATCHES_PER_EPOCH = 1000
GPU_WORKERS = 4


def hpm_contenders(setting: Setting) -> list[Contender]:
    depth = setting.decoders['num_layers']
    return [
        _contender('plain HPM', setting, _plain_hpm(setting), depth),
        _contender('HPM', setting, _ours(setting, TEMPLATE), depth),
        _contender('HPM, fast recipe', setting, _ours(setting, FAST_RECIPE), FAST_PREDICTOR_LAYERS),
    ]


def mae_contenders(setting: Setting) -> list[Contender]:
    return [
        _contender("mmpretrain's MAE", setting, _stock_mae(setting), 0),
        _contender('MAE mode', setting, _ours(setting, MAE_MODE), 0),
    ]


def _contender(name: str, setting: Setting, cfg: Config, predictor_layers: int) -> Contender:
    num_masked, is_plain = MASKING.num_masked(setting.num_patches), 'runner_type' not in cfg
    count = arithmetic.pretraining(setting, num_masked, predictor_layers, is_plain)
    return Contender(name, partial(_train, setting, cfg.to_dict()), count)


def _ours(setting: Setting, name: str) -> Config:
    cfg = load_config(name)
    cfg.model.backbone.update(setting.backbone)
    cfg.model.neck.update(setting.decoders)
    cfg.model.masking.hard_share = MASKING.hard_share
    cfg.optim_wrapper.precision = setting.precision
    cfg.default_hooks.monitor.num_images = fitting.MIN_WATCHED
    cfg.compile_blocks = setting.compile_blocks
    return cfg


def _stock_mae(setting: Setting) -> Config:
    cfg, decoders = Config.fromfile(STOCK_MAE), setting.decoders
    cfg.model.backbone.update(setting.backbone)
    cfg.model.neck.update(
        num_patches=setting.num_patches,
        patch_size=setting.patch_size,
        embed_dim=setting.arch['embed_dims'],
        decoder_embed_dim=decoders['embed_dims'],
        decoder_depth=decoders['num_layers'],
        decoder_num_heads=decoders['num_heads'],
    )
    cfg.model.head.update(patch_size=setting.patch_size, norm_pix=False)
    del cfg.optim_wrapper['loss_scale']
    cfg.optim_wrapper.update(wrapper_config(setting.precision))  # its own refuses a CPU
    cfg.optim_wrapper.type, cfg.resume = _name_of(cfg.optim_wrapper.type), False
    return cfg


def _plain_hpm(setting: Setting) -> Config:
    """In the run of mmpretrain's MAE, but with the authors' two groups and their clipping."""
    cfg, ours = _stock_mae(setting), _ours(setting, TEMPLATE)
    cfg.model = dict(
        type=_name_of(PlainHPM),
        backbone=setting.backbone,
        neck=setting.decoders,
        num_masked=MASKING.num_masked(setting.num_patches),
        num_hard=MASKING.num_hard(setting.num_patches, 1.0),
        # Whichever is faster.
        fused_attention=(setting.device.type, setting.precision) != ('cpu', 'bfloat16'),
    )
    cfg.optim_wrapper = ours.optim_wrapper
    cfg.optim_wrapper.optimizer.fused = None  # PyTorch's default
    cfg.custom_hooks = [dict(type=_name_of(PlainEMAHook))]
    return cfg


def _name_of(kind: type) -> str:
    """For a config, which a runner saves as text."""
    return f'{kind.__module__}.{kind.__name__}'


class Noise(Dataset[dict[str, Any]]):
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.pixels = torch.randint(256, shape, dtype=torch.uint8)
        self.metainfo: dict[str, Any] = {}

    def __len__(self) -> int:
        return BATCHES_PER_EPOCH * len(self.pixels)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return dict(inputs=self.pixels[int(index) % len(self.pixels)], data_samples=DataSample())


class TurnHook(Hook):
    priority = 'LOWEST'

    def __init__(self, setting: Setting, end_turn: EndTurn) -> None:
        self.setting, self.end_turn = setting, end_turn

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        if self.every_n_train_iters(runner, self.setting.steps_per_turn):
            self.end_turn(self.setting.steps_per_turn * self.setting.batch_size)


def _train(setting: Setting, config: dict[str, Any], end_turn: EndTurn) -> None:
    cfg = Config(config)
    shape = (setting.batch_size, COLOR_CHANNELS, *as_sides(setting.img_size))
    workers = GPU_WORKERS if setting.device.type == 'cuda' else 0
    cfg.train_dataloader.update(
        batch_size=setting.batch_size, num_workers=workers, persistent_workers=workers > 0
    )
    cfg.train_dataloader.pin_memory = workers > 0  # as both projects' tools/train.py set it
    cfg.train_dataloader.dataset = dict(type=_name_of(Noise), shape=shape)
    cfg.default_hooks.logger.interval = setting.steps_per_turn
    cfg.work_dir = mkdtemp(dir=setting.folder)
    runner = RUNNERS.build(cfg)
    runner.register_hook(TurnHook(setting, end_turn))
    with mock.patch('torch.cuda.reset_peak_memory_stats'):  # as each line of the log would
        runner.train()
