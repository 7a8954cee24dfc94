"""A forward and a backward pass of ViTDet's backbone."""

import importlib
from functools import partial
from typing import Any

import torch
from mmpretrain.registry import MODELS

from hpm_mm.apis.benchmarking import arithmetic
from hpm_mm.apis.benchmarking.setting import Setting
from hpm_mm.apis.benchmarking.turns import Contender, EndTurn
from hpm_mm.datasets.images import COLOR_CHANNELS
from hpm_mm.engine.allocator import reusing_memory
from hpm_mm.engine.precision import autocast
from hpm_mm.models.backbone import as_sides

WINDOW_SIDE, NUM_GLOBAL_BLOCKS = 14, 4


def detection_contenders(setting: Setting) -> list[Contender]:
    depth, width, patches = (
        setting.arch['num_layers'],
        setting.arch['embed_dims'],
        setting.num_patches,
    )
    period = depth // NUM_GLOBAL_BLOCKS
    arch = dict(setting.arch, global_attn_indexes=list(range(period - 1, depth, period)))
    stock = dict(setting.backbone, type='ViTSAM', arch=arch, out_channels=0, out_type='featmap')
    ours = dict(setting.backbone, type='HPMDetectionViT')
    count = 3 * sum(
        arithmetic.block(width, patches, patches, None if number % period == 0 else WINDOW_SIDE**2)
        for number in range(1, depth + 1)
    )
    return [
        Contender("mmpretrain's ViTSAM", partial(_run_passes, setting, stock), count),
        Contender('HPMDetectionViT', partial(_run_as_our_runner_does, setting, ours), count),
    ]


def _run_as_our_runner_does(setting: Setting, config: dict[str, Any], end_turn: EndTurn) -> None:
    importlib.import_module('hpm_mm.transfer')
    with reusing_memory():
        _run_passes(setting, config, end_turn)


def _run_passes(setting: Setting, config: dict[str, Any], end_turn: EndTurn) -> None:
    backbone = MODELS.build(config).to(setting.device)
    shape = (setting.batch_size, COLOR_CHANNELS, *as_sides(setting.img_size))
    images = torch.randn(shape, device=setting.device)
    while True:
        for _ in range(setting.steps_per_turn):
            with autocast(setting.precision, setting.device):
                loss = backbone(images)[-1].float().square().mean()
            loss.backward()
            backbone.zero_grad()
        end_turn(setting.steps_per_turn * setting.batch_size)
