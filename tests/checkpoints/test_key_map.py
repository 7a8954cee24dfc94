from hpm_mm.checkpoints.authors import KEY_MAP
from hypothesis import given
from hypothesis import strategies as st


@given(st.sampled_from(KEY_MAP.pairs), st.integers(0, 120), st.sampled_from(['', '.weight']))
def test_every_name_maps_both_ways(pair, block, leaf):
    theirs, ours = (name.replace('#', str(block)) + leaf for name in pair)
    assert KEY_MAP.to_ours(theirs) == ours
    assert KEY_MAP.to_theirs(ours) == theirs


def test_only_whole_names_match():
    assert KEY_MAP.to_ours('blocks.11.mlp.fc1.bias') == 'backbone.layers.11.ffn.layers.0.0.bias'
    assert KEY_MAP.to_ours('norm_pre.weight') is None
    assert KEY_MAP.to_ours('fc_norm.weight') is None
