"""The learning rate and the teacher's momentum, as pure functions of training progress."""

import math
from typing import Any

from mmengine.optim import OptimWrapper, _ParamScheduler
from mmpretrain.registry import PARAM_SCHEDULERS

from hpm_mm.errors import UsageError

# Over a whole run, the random start's share in the teacher decays at least to exp(-this).
MIN_TEACHER_TURNOVERS = 10


def teacher_momentum(
    epoch: int, total_steps: int, start: float, end: float, ramp_epochs: int
) -> float:
    """A linear ramp, capped so that the teacher keeps up with the student in a short run."""
    ramp = start + (end - start) * epoch / ramp_epochs if epoch < ramp_epochs else end
    return max(min(ramp, 1 - MIN_TEACHER_TURNOVERS / total_steps), 0.0)


def rate_factor(step: int, warmup_steps: float, total_steps: int) -> float:
    """A linear warm-up, then a half cosine to 0. `step` counts from 0."""
    if step >= total_steps:
        return 0.0
    if step < warmup_steps:
        return min((step + 1) / warmup_steps, 1.0)
    return (1 + math.cos(math.pi * (step - warmup_steps) / (total_steps - warmup_steps))) / 2


@PARAM_SCHEDULERS.register_module()
class WarmupCosineLR(_ParamScheduler):
    """`rate_factor` over the whole run. In a config it needs `convert_to_iter_based=True`.

    mmengine's schedulers move with each accumulated batch, and their saved state overrides an
    edited config. This one moves with optimiser steps, and saves only its position.
    """

    def __init__(self, optimizer: OptimWrapper, warmup_iters: float, max_iters: int) -> None:
        self.counts = optimizer._accumulative_counts
        self.warmup_steps = warmup_iters / self.counts
        self.total_steps = math.ceil(max_iters / self.counts)
        self.iteration = -1
        super().__init__(optimizer, 'lr', by_epoch=False)

    @classmethod
    def build_iter_from_epoch(
        cls, optimizer: OptimWrapper, warmup_epochs: float, end: int, epoch_length: int
    ) -> 'WarmupCosineLR':
        """The runner gives `end`, the run's number of epochs, and `epoch_length`."""
        if warmup_epochs < 0:
            raise UsageError(f'warmup_epochs must be 0 or more, not {warmup_epochs}.')
        return cls(optimizer, warmup_epochs * epoch_length, end * epoch_length)

    def seek(self, iteration: int) -> None:
        self.iteration = iteration
        factor = rate_factor(iteration // self.counts, self.warmup_steps, self.total_steps)
        self._last_value = [factor * rate for rate in self.base_values]
        for group, rate in zip(self.optimizer.param_groups, self._last_value, strict=True):
            group['lr'] = rate

    def step(self) -> None:
        self.seek(self.iteration + 1)

    def state_dict(self) -> dict[str, Any]:
        return {'iteration': self.iteration}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seek(state_dict['iteration'])
