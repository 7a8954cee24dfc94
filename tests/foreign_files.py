"""Other projects' models, and their files as those projects write them."""

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner

from hpm_mm.checkpoints.files import has_safe_pickles
from tests.builders import AUTHORS_FILE, read_raw

needs_safe_pickles = pytest.mark.skipif(not has_safe_pickles(), reason='needs PyTorch 2.6')


def shaken(model):
    """With no tensor left at its initial value."""
    for weight in model.requires_grad_(False).parameters():
        weight.add_(0.1 * torch.randn_like(weight))
    return model.eval()


def timm_vit(**options):
    timm = pytest.importorskip('timm')
    shape = dict(img_size=32, patch_size=8, embed_dim=128, depth=2, num_heads=2, num_classes=3)
    return shaken(timm.create_model('vit_base_patch16_224', **shape | options))


def facebook_mae(path, with_decoder=True, **entries):
    """The authors' student without its loss predictor is MAE's model, name for name."""
    weights = {
        key.removeprefix('module.'): value.float()
        for key, value in read_raw(AUTHORS_FILE)['state_dict'].items()
        if 'losspred' not in key and (with_decoder or not ('decoder' in key or 'mask' in key))
    }
    torch.save(dict(model=weights, **entries), path)
    return path


def train_mmpretrain_mae(work_dir):
    """A stock model and its stock training checkpoint. No head has the usual width."""
    arch = dict(embed_dims=64, num_layers=2, num_heads=4, feedforward_channels=96)
    model = dict(
        type='MAE',
        data_preprocessor=dict(
            type='SelfSupDataPreprocessor', mean=[10, 20, 30], std=[50, 60, 70], to_rgb=True
        ),
        backbone=dict(type='MAEViT', arch=arch, img_size=32, patch_size=8),
        neck=dict(
            type='MAEPretrainDecoder',
            num_patches=16,
            patch_size=8,
            embed_dim=64,
            decoder_embed_dim=32,
            decoder_depth=2,
            decoder_num_heads=2,
        ),
        head=dict(
            type='MAEPretrainHead',
            norm_pix=True,
            patch_size=8,
            loss=dict(type='PixelReconstructionLoss', criterion='L2'),
        ),
    )
    runner = Runner(
        model,
        str(work_dir),
        train_dataloader=torch.utils.data.DataLoader(
            [dict(inputs=255 * torch.rand(3, 32, 32), data_samples=0) for _ in range(4)],
            batch_size=2,
        ),
        train_cfg=dict(by_epoch=True, max_epochs=1),
        optim_wrapper=dict(optimizer=dict(type='AdamW', lr=0.02)),
        param_scheduler=dict(type='MultiStepLR', milestones=[1]),
        default_scope='mmpretrain',
        cfg=Config(dict(model=model)),
    )
    return runner.train().eval(), work_dir / 'epoch_1.pth'
