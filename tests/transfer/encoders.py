"""Pre-training checkpoints, and downstream backbones that start from them."""

import torch

from hpm_mm.transfer import HPMDetectionViT
from tests.builders import TINY_ARCH, save_model, tiny_model
from tests.foreign_files import shaken

DEEP_ARCH = dict(TINY_ARCH, num_layers=6)


def save_encoder(path, **backbone):
    """A pre-training checkpoint in which no tensor has its initial value, nor the teacher's."""
    model = shaken(tiny_model(dict(arch=DEEP_ARCH, **backbone)))
    save_model(model, path)
    return model


def loaded(kind, checkpoint='encoder.pth', prefix=None, **options):
    init_cfg = dict(type='Pretrained', checkpoint=checkpoint, prefix=prefix)
    options = {'arch': DEEP_ARCH, 'img_size': 32, 'patch_size': 8, **options}
    if kind is HPMDetectionViT:
        options.setdefault('pretrain_size', 32)
    backbone = kind(init_cfg=init_cfg, **options)
    backbone.init_weights()
    backbone.eval()
    return backbone


def randomize(module, *words):
    for name, weight in module.named_parameters():
        if any(word in name for word in words):
            torch.nn.init.normal_(weight, std=0.5)
