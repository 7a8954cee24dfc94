import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpm_mm import UsageError
from hpm_mm.models.patches import patch_grid, patchify, put, take, unpatchify
from hpm_mm.models.positions import sincos_table

small = st.integers(1, 5)


@given(rows=small, columns=small, size=small, channels=small)
def test_patches_are_in_raster_order_with_channels_last(rows, columns, size, channels):
    images = torch.randn(2, channels, rows * size, columns * size)
    patches = patchify(images, size)
    for index in range(rows * columns):
        top, left = size * (index // columns), size * (index % columns)
        tile = images[:, :, top : top + size, left : left + size]
        assert torch.equal(patches[:, index], tile.permute(0, 2, 3, 1).flatten(1))
    assert torch.equal(unpatchify(patches, (rows, columns), size), images)


@given(order=st.permutations(range(6)), count=st.integers(0, 6))
def test_take_and_put_index_each_image_separately(order, count):
    sequence, rows = torch.randn(2, 6, 3), torch.randn(2, count, 3)
    indices = torch.tensor([order[:count], order[::-1][:count]], dtype=torch.long)
    expected = sequence.clone()
    for image in range(2):
        assert torch.equal(take(sequence, indices)[image], sequence[image, indices[image]])
        expected[image, indices[image]] = rows[image]
    assert torch.equal(put(sequence, indices, rows), expected)


@pytest.mark.parametrize(('size', 'nearest'), [((100, 64), '96x64'), ((5, 110), '16x112')])
def test_an_undivided_size_is_refused_with_the_nearest(size, nearest):
    with pytest.raises(UsageError, match=f'nearest valid size is {nearest}'):
        patch_grid(size, 16)


def test_position_table_puts_the_column_first_on_an_oblong_grid():
    table = sincos_table((2, 3), width=8)[0]
    assert not table[0].any()
    for index in range(6):
        expected = [
            wave(place * frequency)
            for place in (index % 3, index // 3)
            for wave in (math.sin, math.cos)
            for frequency in (1, 0.01)
        ]
        assert table[1 + index].tolist() == pytest.approx(expected, abs=1e-6)
