import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpm_mm.checkpoints import layouts
from hpm_mm.checkpoints.foreign import MARKS
from hpm_mm.checkpoints.layouts import TIMM
from tests.builders import assert_identical


@pytest.mark.parametrize('layout', MARKS.values(), ids=MARKS)
@given(st.data(), st.integers(0, 120), st.sampled_from(['', '.weight']))
def test_every_name_maps_both_ways(layout, data, block, leaf):
    pair = data.draw(st.sampled_from(layout.pairs))
    theirs, ours = (name.replace('#', str(block)) + leaf for name in pair)
    assert layout.to_ours(theirs) == ours
    assert layout.to_ours(layout.to_theirs(ours)) == ours


def test_only_whole_names_match():
    assert TIMM.to_ours('blocks.11.mlp.fc1.bias') == 'backbone.layers.11.ffn.layers.0.0.bias'
    assert TIMM.to_ours('norm_pre.weight') is None


@given(st.integers(1, 8))
def test_query_key_and_value_split_and_fuse_in_that_order(width):
    fused = {'a.qkv.bias': torch.arange(3 * width), 'b.bias': torch.ones(1)}
    split = layouts.split_qkv(fused)
    assert [split[f'a.{part}.bias'][0] for part in ('query', 'key', 'value')] == [
        0,
        width,
        2 * width,
    ]
    assert_identical(layouts.fuse_qkv(split), fused)
