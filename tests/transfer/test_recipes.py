"""The shipped benchmark configs, at full size, against the paper's recipes."""

import re

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, DefaultScope
from torch import nn

from hpm_mm.apis import load_config
from hpm_mm.apis.overrides import apply_options
from tests.builders import BENCHMARKS, TINY_ARCH

# total batch, rate at that batch, length, layer decay, drop path
RECIPES = {
    'vit-base-p16_8xb48-coslr-100e_in1k': (384, 7.5e-4, 100, 0.8, 0.1),
    'vit-large-p16_8xb64-coslr-50e_in1k': (512, 1e-3, 50, 0.8, 0.1),
    'vit-base-p16_8xb256-linear-coslr-100e_in1k': (2048, 8e-3, 100, 1, 0),
    'vit-large-p16_8xb256-linear-coslr-100e_in1k': (2048, 8e-3, 100, 1, 0),
    'mask-rcnn_vit-base-p16_8xb2-lsj-1x_coco': (16, 1e-4, 88750, 0.7, 0.1),
    'mask-rcnn_vit-large-p16_8xb2-lsj-1x_coco': (16, 1e-4, 88750, 0.8, 0.4),
    'upernet_vit-base-p16_8xb2-80k_ade20k-512x512': (16, 1e-4, 80000, 0.65, 0.1),
    'upernet_vit-base-p16_8xb2-160k_ade20k-512x512': (16, 1e-4, 160000, 0.65, 0.1),
    'upernet_vit-large-p16_8xb2-80k_ade20k-512x512': (16, 1e-4, 80000, 0.65, 0.2),
    'upernet_vit-large-p16_8xb2-160k_ade20k-512x512': (16, 1e-4, 160000, 0.65, 0.2),
}


def expected_weight_decay(config, name, module):
    is_norm = isinstance(module, nn.LayerNorm | nn.SyncBatchNorm)
    if 'linear' in config:
        return 0
    if 'coco' in config:
        return 0 if name.startswith('backbone') and (is_norm or 'pos_embed' in name) else 0.1
    exempt = r'\.bias$|gamma' if 'ade20k' in config else r'\.bias$|cls_token|pos_embed'
    return 0 if is_norm or re.search(exempt, name) else 0.05


@pytest.mark.parametrize('config', RECIPES)
def test_every_parameter_is_in_one_group_with_the_recipes_rate_and_decay(config):
    batch, rate, length, layer_decay, drop_path = RECIPES[config]
    cfg, depth = load_config(config), 24 if 'large' in config else 12
    assert 8 * cfg.train_dataloader.batch_size == batch
    assert cfg.train_cfg.get('max_iters', cfg.train_cfg.get('max_epochs')) == length
    assert cfg.model.backbone.get('drop_path_rate', 0) == drop_path
    scale = batch / cfg.auto_scale_lr.base_batch_size if cfg.auto_scale_lr.enable else 1

    with DefaultScope.overwrite_default_scope(cfg.default_scope), torch.device('meta'):
        model = MODELS.build(cfg.model)
        groups = build_optim_wrapper(model, cfg.optim_wrapper).optimizer.param_groups
    assert len(groups) <= 2 * (depth + 2)
    memberships = [(id(weight), group) for group in groups for weight in group['params']]
    group_of = dict(memberships)
    assert len(group_of) == len(memberships)
    for name, weight in model.named_parameters():
        if 'linear' in config and name.startswith('backbone'):
            assert id(weight) not in group_of
            continue
        power = depth + 1 if re.match(r'backbone\.(cls_token|pos_embed|patch_embed)', name) else 0
        if block := re.match(r'backbone\.layers\.(\d+)', name):
            power = depth - int(block[1])
        group, module = group_of[id(weight)], model.get_submodule(name.rpartition('.')[0])
        assert scale * group['lr'] == pytest.approx(rate * layer_decay**power), name
        assert group['weight_decay'] == expected_weight_decay(config, name, module), name


@pytest.mark.parametrize('config', RECIPES)
def test_a_config_is_what_following_its_backbone_would_give(config):
    cfg, shipped = load_config(config), load_config(config)
    for backbone in (dict(arch='tiny', img_size=(64, 96), patch_size=8), shipped.model.backbone):
        keys = ('arch', 'img_size', 'patch_size')
        apply_options(cfg, {f'model.backbone.{key}': backbone[key] for key in keys})
        assert (cfg.to_dict() == shipped.to_dict()) == (backbone['arch'] != 'tiny')


def test_an_option_wins_over_following_the_backbone():
    cfg = load_config(BENCHMARKS['segment'])
    apply_options(cfg, {'model.decode_head.channels': 16, 'model.backbone.arch': 'tiny'})
    assert (cfg.model.decode_head.channels, cfg.model.neck.embed_dim) == (16, 192)


@pytest.mark.parametrize('size', [(128, 128), (384, 256), (513, 683)])
@pytest.mark.parametrize('mode', ['slide', 'whole'])
def test_a_512_crop_segmenter_gives_the_inputs_size(size, mode):
    cfg = load_config(BENCHMARKS['segment'])
    options = {'model.backbone.arch': TINY_ARCH, 'model.decode_head.num_classes': 2}
    apply_options(cfg, options | {'model.test_cfg.mode': mode})
    with DefaultScope.overwrite_default_scope('mmseg'), torch.no_grad():
        [sample] = MODELS.build(cfg.model).eval().predict(torch.randn(1, 3, *size))
    assert sample.pred_sem_seg.shape == size


def test_our_tensors_keep_the_names_that_saved_checkpoints_have():
    names = set()
    for config in BENCHMARKS.values():
        cfg = load_config(config)
        with DefaultScope.overwrite_default_scope(cfg.default_scope), torch.device('meta'):
            names |= MODELS.build(cfg.model).state_dict().keys()
    block = ['attn.rel_pos_h', 'attn.rel_pos_w', 'attn.rel_pos_table', 'attn.gamma1.weight']
    pyramid = {0: (0, 1, 3, 4, 5, 6, 7), 1: range(5), 2: range(4), 3: range(1, 5)}
    assert names >= {'head.norm.running_mean', *(f'backbone.layers.0.{name}' for name in block)}
    assert {name for name in names if re.match(r'neck\.levels.*weight', name)} == {
        f'neck.levels.{level}.{place}.weight' for level in pyramid for place in pyramid[level]
    }
