import math
from fractions import Fraction

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from hpm_mm import UsageError
from hpm_mm.models import HardPatchMasking, Mask

shares = st.integers(0, 20).map(lambda twentieths: Fraction(twentieths, 20))


def test_counts_are_those_of_the_authors():
    assert [HardPatchMasking(ratio).num_masked(196) for ratio in (0.5, 0.75, 0.9)] == [98, 147, 177]
    epochs = [0, 1, 2, 49, 99, 100, 199]
    counts = [HardPatchMasking().num_hard(196, (epoch + 1) / 200) for epoch in epochs]
    assert counts == [0, 0, 1, 18, 36, 37, 73]


@given(st.integers(2, 200), shares, shares, shares, shares, st.sampled_from(['hardest', 'easiest']))
def test_mask_is_a_partition_with_the_due_extremes(patches, ratio, start, end, progress, pick):
    num_masked = patches - math.floor(patches * (1 - ratio))
    assume(0 < num_masked < patches)
    masking = HardPatchMasking(float(ratio), hard_share=(float(start), float(end)), pick=pick)
    num_hard = masking.num_hard(patches, float(progress))
    assert num_hard == math.floor((start + (end - start) * progress) * num_masked)

    scores = torch.stack([torch.randperm(patches) for _ in range(3)]).float()
    mask = masking(scores, num_hard)
    for row, visible, masked in zip(scores, mask.visible, mask.masked, strict=True):
        ranked = sorted(range(patches), key=row.tolist().__getitem__, reverse=pick == 'hardest')
        assert len(masked) == num_masked
        assert sorted([*visible.tolist(), *masked.tolist()]) == list(range(patches))
        assert set(masked[:num_hard].tolist()) == set(ranked[:num_hard])


def test_the_rest_of_the_mask_is_uniform():
    mask = HardPatchMasking()(torch.arange(16.0).expand(8000, -1), num_hard=4)
    frequency = mask.masked.flatten().bincount() / 8000
    assert frequency.tolist() == pytest.approx([8 / 12] * 12 + [1] * 4, abs=0.02)


@given(st.permutations(range(9)), st.integers(1, 9))
def test_a_boolean_mask_gives_raster_indices(order, count):
    mask = Mask.from_boolean(torch.tensor([order]) < count, (1, 9))
    assert mask.masked[0].tolist() == [index for index in range(9) if order[index] < count]
    assert mask.visible[0].tolist() == [index for index in range(9) if order[index] >= count]


@pytest.mark.parametrize('rows', [[[1, 0], [1, 1]], [[0, 0], [0, 0]], [[1, 0, 0], [1, 0, 0]]])
def test_a_ragged_empty_or_misshapen_mask_is_refused(rows):
    with pytest.raises(UsageError, match='The mask must'):
        Mask.from_boolean(torch.tensor(rows).bool(), (2, 2))
