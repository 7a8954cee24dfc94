import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpm_mm.apis import fitting
from hpm_mm.apis.trial import Trial
from tests.builders import tiny_config


def test_the_patch_shrinks_to_keep_a_grid_of_8():
    sides = [512, 128, 127, 64, 32, 16]
    assert [fitting.choose_patch_size(side) for side in sides] == [16, 16, 8, 8, 4, 2]


def test_imagenet_on_8_gpus_gets_the_papers_recipe():
    batch = fitting.choose_batch(1_281_167 * 200, num_processes=8, on_gpu=True)
    assert (batch, fitting.choose_rate(batch, width=768)) == (2048, 1.2e-3)
    assert fitting.choose_warmup(200) == fitting.choose_warmup(800) == 40


@given(st.integers(1, 10**9), st.integers(1, 8), st.booleans(), st.integers(-5, 300))
def test_a_chosen_batch_splits_exactly_and_fits(samples, processes, on_gpu, largest):
    batch = fitting.choose_batch(samples, processes, on_gpu)
    size, counts = fitting.split_batch(batch // processes, largest)
    assert size * counts * processes == batch
    assert size <= max(largest, 1)


def test_larger_images_get_smaller_batches(photos):
    def largest_batch(img_size):
        cfg = tiny_config(photos)
        cfg.model.backbone.img_size = img_size
        cfg.model.head.pred_loss = 'absolute'  # so that memory is linear in the patches
        return Trial(cfg).largest_batch()

    assert largest_batch(64) / largest_batch(128) == pytest.approx(4, rel=0.3)
