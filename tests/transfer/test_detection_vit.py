import itertools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmpretrain.models.backbones.vit_sam import Attention as SamAttention
from mmpretrain.models.utils import MultiheadAttention
from torch.profiler import profile

from hpm_mm.transfer import HPMDetectionViT, HPMSegmentationViT, HPMSimplePyramid
from hpm_mm.transfer.detection_vit import WindowedAttention
from tests.builders import TINY_ARCH
from tests.transfer.encoders import randomize

SIDES = st.integers(1, 7)


@given(SIDES, SIDES, st.sampled_from([None, 1, 3, 4, 8]))
def test_attention_equals_sams_explicit_matrix_in_each_padded_window(rows, columns, window):
    ours = WindowedAttention(MultiheadAttention(12, 2), window, grid=(5, 4)).double()
    randomize(ours, 'rel_pos', 'bias')
    table_size = (window, window) if window else (5, 4)
    explicit = SamAttention(12, 2, use_rel_pos=True, input_size=table_size).double()
    explicit.load_state_dict(ours.state_dict())

    tokens = torch.randn(2, rows, columns, 12, dtype=torch.float64)
    down, across = (window, window) if window else (rows, columns)
    expected = torch.zeros_like(tokens)
    for top, left in itertools.product(range(0, rows, down), range(0, columns, across)):
        part = tokens[:, top : top + down, left : left + across]
        _, height, width, _ = part.shape
        mixed = explicit(F.pad(part, (0, 0, 0, across - width, 0, down - height)))
        expected[:, top : top + down, left : left + across] = mixed[:, :height, :width]

    actual = ours(tokens)
    torch.testing.assert_close(actual, expected)
    gradients = [
        torch.autograd.grad(output.square().sum(), [module.rel_pos_h, module.rel_pos_w])
        for output, module in ((actual, ours), (expected, explicit))
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(('depth', 'expected'), [(12, [2, 5, 8, 11]), (24, [5, 11, 17, 23])])
def test_the_last_block_of_each_quarter_is_global(depth, expected):
    backbone = HPMDetectionViT(arch=dict(TINY_ARCH, num_layers=depth))
    sides = [len(layer.attn.rel_pos_h) for layer in backbone.layers]
    assert sides == [127 if index in expected else 27 for index in range(depth)]
    assert backbone.pos_embed.shape[1] == 197
    assert backbone.pos_embed.requires_grad


def test_training_uses_the_fused_kernel():
    backbone = HPMDetectionViT(arch=dict(TINY_ARCH, num_layers=6), img_size=80, window_size=3)
    with profile() as trace:
        backbone(torch.randn(1, 3, 80, 80))[0].sum().backward()
    names = [event.name for event in trace.events()]
    assert sum(name.startswith('aten::_scaled_dot_product_flash') for name in names) == 2 * 6
    assert 'aten::_softmax' not in names


@pytest.mark.parametrize('kind', [HPMDetectionViT, HPMSegmentationViT])
def test_checkpointing_keeps_less_and_gives_equal_gradients(kind):
    backbone = kind(arch=dict(TINY_ARCH, num_layers=6), img_size=80, drop_path_rate=0.5)
    randomize(backbone, 'rel_pos')
    images, gradients, kept = torch.randn(4, 3, 80, 80), [], [0, 0]

    def count(tensor):
        kept[backbone.with_cp] += tensor.numel()
        return tensor

    for backbone.with_cp in (False, True):
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            loss = backbone(images)[-1].square().mean()
        gradients.append(torch.autograd.grad(loss, list(backbone.parameters())))
    torch.testing.assert_close(*gradients)
    assert kept[True] < kept[False] / 4


def test_the_pyramid_has_vitdets_layers_and_covers_an_odd_grid():
    pyramid = HPMSimplePyramid(768)
    rescalers = (768 * 384 * 4 + 384) * 2 + 2 * 384 + 384 * 192 * 4 + 192
    outputs = 256 * (192 + 384 + 768 + 768) + 4 * (256 * 256 * 9 + 4 * 256)
    assert sum(weight.numel() for weight in pyramid.parameters()) == rescalers + outputs

    maps = pyramid([torch.randn(1, 768, 5, 8)])
    assert [level.shape[2:] for level in maps] == [(20, 32), (10, 16), (5, 8), (3, 4), (2, 2)]
    torch.testing.assert_close(maps[4], F.max_pool2d(maps[3], 1, stride=2))
    torch.testing.assert_close(
        maps[0].var(dim=1, correction=0), torch.ones(1, 20, 32), rtol=1e-3, atol=0
    )
