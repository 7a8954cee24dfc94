import pytest
import torch
from mmengine.registry import DefaultScope
from mmseg.models import MAE

from hpm_mm.transfer import HPMSegmentationViT
from tests.builders import TINY_ARCH
from tests.transfer.encoders import randomize

MMSEG_NAMES = {
    'attn.gamma1.weight': 'gamma_1',
    'ffn.gamma2.weight': 'gamma_2',
    'rel_pos_table': 'relative_position_bias_table',
}


def in_mmseg(name):
    for ours, theirs in MMSEG_NAMES.items():
        name = name.replace(ours, theirs)
    return name


def test_it_computes_what_mmsegs_mae_backbone_does():
    shape = dict(TINY_ARCH, num_layers=12)
    ours = HPMSegmentationViT(arch=shape, img_size=(48, 80))
    randomize(ours, 'rel_pos', 'gamma', 'pos_embed', 'cls_token')
    with DefaultScope.overwrite_default_scope('mmseg'):
        norm = dict(type='LN', eps=1e-6)
        theirs = MAE(img_size=(48, 80), out_indices=(3, 5, 7, 11), norm_cfg=norm, **shape)
    weights = {in_mmseg(name): tensor for name, tensor in ours.state_dict().items()}
    assert weights.keys() == dict(theirs.named_parameters()).keys()
    theirs.load_state_dict(weights, strict=False)
    images = torch.randn(2, 3, 48, 80)
    torch.testing.assert_close(ours(images), theirs(images))


@pytest.mark.parametrize('grid', [(3, 5), (2, 2), (6, 4)])
def test_on_another_grid_the_bias_keeps_its_axes_and_its_centre(grid):
    attention = HPMSegmentationViT(arch=TINY_ARCH, img_size=(48, 80)).layers[0].attn
    by_row_offset = torch.arange(-2.0, 3).repeat_interleave(9)
    attention.rel_pos_table.data[:, 0] = torch.cat([by_row_offset, torch.tensor([7, 8, 9])])
    bias = attention.bias(grid)[0, 0].detach()
    rows = torch.arange(grid[0]).repeat_interleave(grid[1])
    expected = (rows[:, None] - rows) * 2 / (grid[0] - 1)
    torch.testing.assert_close(bias[1:, 1:], expected, rtol=0, atol=0.15)
    assert [bias[0, 1], bias[1, 0], bias[0, 0]] == [7, 8, 9]
