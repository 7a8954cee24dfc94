import math
from fractions import Fraction

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from mmpretrain.registry import MODELS

import hpm_mm
from hpm_mm import UsageError
from hpm_mm.apis import load_config
from hpm_mm.models import HardPatchMasking, Mask, VarianceMasking
from tests.builders import save_model, tiny_model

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


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.25, 0.5, 1.0]))
def test_variance_masking_hides_the_patches_that_vary_most(seed, progress):
    torch.manual_seed(seed)
    model = tiny_model(backbone=dict(img_size=(16, 48)), masking=dict(type='VarianceMasking'))
    images = torch.randn(2, 3, 16, 48) + 9 * torch.randn(2, 3, 1, 1)
    tiles = images.numpy().reshape(2, 3, 2, 8, 6, 8)
    by_variance = (-tiles.var(axis=(3, 5)).mean(axis=1).reshape(2, 12)).argsort()

    mask = model.draw_mask(images, progress)
    assert model.teacher is None
    assert mask.num_hard == int(progress * 0.5 * 9)
    assert [*map(set, mask.masked[:, : mask.num_hard].tolist())] == [
        *map(set, by_variance[:, : mask.num_hard].tolist())
    ]


def test_a_release_keeps_its_variance_masking():
    model = tiny_model(masking=dict(type='VarianceMasking', ratio=0.5))
    hpm_mm.publish(save_model(model), 'release', name='mine')
    for copy in (hpm_mm.load_model('release'), MODELS.build(load_config('release/mine.py').model)):
        assert (type(copy.masking), copy.masking.ratio) == (VarianceMasking, 0.5)


def test_a_masking_of_another_family_is_refused():
    with pytest.raises(UsageError, match='must derive from'):
        tiny_model(masking=dict(type='HPMPretrainHead'))
