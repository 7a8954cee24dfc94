"""Small models, configs and data for the tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from mmpretrain.registry import MODELS
from PIL import Image

from hpm_mm.apis import load_config
from hpm_mm.checkpoints import locate_checkpoint, native
from hpm_mm.cli import main

ROOT = Path(__file__).parents[1]
GOLDEN = ROOT / 'tests' / 'golden'
AUTHORS_FILE = GOLDEN / 'official_tiny.pth'
BASE_CONFIG = 'hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k'
BENCHMARKS = {
    'classify': 'vit-base-p16_8xb48-coslr-100e_in1k',
    'probe': 'vit-base-p16_8xb256-linear-coslr-100e_in1k',
    'detect': 'mask-rcnn_vit-base-p16_8xb2-lsj-1x_coco',
    'segment': 'upernet_vit-base-p16_8xb2-160k_ade20k-512x512',
}

TINY_ARCH = dict(embed_dims=32, num_layers=2, num_heads=2)
TINY_NECK = dict(embed_dims=32, num_layers=1, num_heads=2)
PLAIN_MAE = dict(head=dict(pred_loss=None), masking=dict(learned=False))

_CLASSIFIER_OPTIONS = {
    'model.head.num_classes': 5,
    'model.data_preprocessor.num_classes': 5,
    'train_cfg.max_epochs': 1,
}
SHRINKING_OPTIONS = {
    'classify': _CLASSIFIER_OPTIONS,
    'probe': _CLASSIFIER_OPTIONS,
    'detect': {
        'model.backbone.window_size': 4,
        'model.roi_head.bbox_head.num_classes': 3,
        'model.roi_head.bbox_head.conv_out_channels': 8,
        'model.roi_head.bbox_head.fc_out_channels': 8,
        'model.roi_head.mask_head.num_classes': 3,
        'model.roi_head.mask_head.conv_out_channels': 8,
        'model.rpn_head.feat_channels': 8,
        'model.train_cfg.rcnn.sampler.num': 8,
        'model.test_cfg.rpn.max_per_img': 8,
        'train_cfg.max_iters': 4,
    },
    'segment': {
        'model.decode_head.num_classes': 4,
        'model.auxiliary_head.num_classes': 4,
        'train_cfg.max_iters': 4,
    },
}


def tiny_model(backbone=None, **parts):
    """32x32 images in 16 patches."""
    backbone = {'arch': TINY_ARCH, 'img_size': 32, 'patch_size': 8, **(backbone or {})}
    return MODELS.build({'type': 'HPM', 'backbone': backbone, 'neck': TINY_NECK, **parts})


def tiny_config(images, name=BASE_CONFIG):
    cfg = load_config(name)
    cfg.model.backbone.update(img_size=32, patch_size=8)
    cfg.model.backbone.arch = TINY_ARCH
    cfg.model.neck.update(TINY_NECK)
    cfg.train_dataloader.update(batch_size=4, num_workers=0)
    cfg.train_dataloader.dataset.data_root = str(images)
    cfg.train_cfg.max_epochs = 4
    cfg.param_scheduler.warmup_epochs = 1
    cfg.auto_scale_lr.base_batch_size = 1
    cfg.optim_wrapper.precision = 'float32'
    cfg.default_hooks.checkpoint.update(max_time_share=1, max_keep_ckpts=-1)
    del cfg.default_hooks.curves  # it takes longer than such a run
    return cfg


def write_timm_vit(folder='target', patch_size=8, **arguments):
    """A random ViT of timm, 24 wide, saved as timm saves it. Its normalisation is not ours."""
    shape = dict(
        img_size=32, patch_size=patch_size, embed_dim=24, depth=2, num_heads=2, **arguments
    )
    overlay = dict(mean=(0.1, 0.2, 0.3), std=(0.6, 0.5, 0.4), input_size=(3, 32, 32))
    network = timm.create_model('vit_tiny_patch16_224', pretrained_cfg_overlay=overlay, **shape)
    for parameter in network.parameters():
        parameter.data.add_(0.1 * torch.randn_like(parameter))
    timm.models._hub.save_for_hf(network, folder, model_args=shape, safe_serialization=True)
    return network.eval()


def write_photos(folder, count):
    """Smooth random pictures of several sizes, some in a subfolder."""
    rng = np.random.default_rng(0)
    (folder / 'more').mkdir(parents=True)
    for index in range(count):
        colors = Image.fromarray(rng.integers(256, size=(2, 2, 3), dtype=np.uint8))
        name = f'{index}.png' if index % 2 else f'more/{index}.JPG'
        colors.resize((40 + index, 48), Image.Resampling.BILINEAR).save(folder / name)
    return folder


def save_model(model, path='model.pth'):
    torch.save(dict(state_dict=model.state_dict(), meta=native.header(model.settings)), path)
    return path


def read_raw(path):
    return torch.load(path, weights_only=True, map_location='cpu')


def metrics_of(work_dir):
    return json.loads(Path(work_dir, 'metrics.json').read_text())


def training_state(source):
    """The weights and the optimiser's state, of a file or of a work dir's latest."""
    checkpoint = read_raw(locate_checkpoint(source))
    return checkpoint['state_dict'], checkpoint['optimizer']['state']


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def hpm(*arguments):
    main(list(map(str, arguments)))


def error_of(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        hpm(*arguments)
    assert stop.value.code
    message = stop.value.code if isinstance(stop.value.code, str) else capsys.readouterr().err
    assert message.startswith('hpm: error: ')
    assert 'Traceback' not in message
    return message.strip()


def environment(**env):
    """With this interpreter's scripts first on PATH."""
    path = os.pathsep.join([str(Path(sys.executable).parent), env.pop('PATH', os.environ['PATH'])])
    return {**os.environ, 'PATH': path, 'OMP_NUM_THREADS': '1', **env}


def run(*command, **env):
    """Run a command, and return its output."""
    result = subprocess.run(
        list(map(str, command)),
        env=environment(**env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout
