import math

import pytest

from hpm_mm.engine.schedules import rate_factor, teacher_momentum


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


def test_the_rate_warms_up_and_then_follows_a_half_cosine():
    factors = [rate_factor(step, warmup_steps=4, total_steps=10) for step in (0, 1, 3, 4, 6, 7, 10)]
    assert factors == pytest.approx([0.25, 0.5, 1, 1, 0.75, 0.5, 0])
