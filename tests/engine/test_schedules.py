import math

import numpy as np
import pytest
import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import PARAM_SCHEDULERS

from hpm_mm.apis import load_config
from hpm_mm.engine.schedules import teacher_momentum
from tests.builders import BENCHMARKS


def momentum(epoch, total_steps):
    return teacher_momentum(epoch, total_steps, start=0.999, end=0.9999, ramp_epochs=100)


def test_the_papers_recipe_keeps_the_authors_momentum():
    values = [momentum(epoch, total_steps=200 * 625) for epoch in (0, 50, 100, 199)]
    assert values == pytest.approx([0.999, 0.99945, 0.9999, 0.9999], abs=1e-12)


@pytest.mark.parametrize(('epochs', 'steps_per_epoch'), [(200, 5000 // 256), (20, 14), (1, 3)])
def test_the_random_start_fades_in_a_run_of_any_length(epochs, steps_per_epoch):
    values = [momentum(epoch, epochs * steps_per_epoch) for epoch in range(epochs)]
    assert min(values) >= 0
    assert math.prod(values) ** steps_per_epoch < 1e-4


def rates(num_steps, **scheduler):
    """Those of a layer with rate 2, and of one with a quarter of that."""
    groups = [dict(params=[torch.zeros(1, requires_grad=True)], lr=lr) for lr in (2, 0.5)]
    wrapper = OptimWrapper(torch.optim.SGD(groups, lr=2))
    schedule = PARAM_SCHEDULERS.build(
        dict(scheduler, optimizer=wrapper, by_epoch=False, end=num_steps)
    )
    seen = []
    for _ in range(num_steps + 1):
        top, lower = wrapper.get_lr()['lr']
        assert lower == top / 4
        seen.append(top)
        schedule.step()
    return np.array(seen)


def test_the_rate_warms_up_and_then_follows_a_half_cosine():
    seen = rates(10, type='WarmupCosineLR', warmup_iters=4)
    assert seen[[0, 1, 3, 4, 6, 7, 10]] == pytest.approx([0.5, 1, 2, 2, 1.5, 1, 0])
    seen = rates(10, type='WarmupCosineLR', warmup_iters=4, min_lr=0.2)
    assert seen[[4, 7, 10]] == pytest.approx([2, 1.1, 0.2])


def test_the_linear_rate():
    assert rates(6, type='WarmupLinearLR', warmup_iters=2) == pytest.approx(
        [1, 2, 2, 1.5, 1, 0.5, 0]
    )


def test_detections_rate_drops_where_vitdets_does():
    seen = rates(88750, **load_config(BENCHMARKS['detect']).param_scheduler)
    assert seen[[59, 119, 78888, 78889, 85462, 85463]] == pytest.approx([1, 2, 2, 0.2, 0.2, 0.02])
