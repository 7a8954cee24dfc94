"""The learning rate and the teacher's momentum, as pure functions of training progress."""

import math
from collections.abc import Sequence
from typing import Any

from mmengine.optim import OptimWrapper, _ParamScheduler
from mmengine.registry import PARAM_SCHEDULERS

from hpm_mm.errors import UsageError

# Over a whole run, the random start's share in the teacher decays at least to exp(-this).
MIN_TEACHER_TURNOVERS = 10


def teacher_momentum(
    epoch: int, total_steps: int, start: float, end: float, ramp_epochs: int
) -> float:
    """A linear ramp, capped so that the teacher keeps up with the student in a short run."""
    ramp = start + (end - start) * epoch / ramp_epochs if epoch < ramp_epochs else end
    return max(min(ramp, 1 - MIN_TEACHER_TURNOVERS / total_steps), 0.0)


class StatelessLR(_ParamScheduler):
    """A warm-up and a decay over the whole run.

    A config gives `warmup_epochs` with `convert_to_iter_based=True`, or where the run counts
    iterations, `warmup_iters` with `by_epoch=False`. The runner gives `end`.

    mmengine's schedulers move with each accumulated batch, and their saved state overrides an
    edited config. These move with optimiser steps, and save only their position.
    """

    def __init__(
        self,
        optimizer: OptimWrapper,
        warmup_iters: float,
        end: int,
        by_epoch: bool = True,
        iters_per_step: int = 1,
    ) -> None:
        if by_epoch or warmup_iters < 0:
            raise UsageError('warmup_iters must be 0 or more, and needs by_epoch=False.')
        self.iters_per_step = iters_per_step
        self.warmup_steps = warmup_iters / iters_per_step
        self.total_steps = math.ceil(end / iters_per_step)
        self.iteration = -1
        super().__init__(optimizer, 'lr', by_epoch=False)

    @classmethod
    def build_iter_from_epoch(
        cls, optimizer: OptimWrapper, warmup_epochs: float, end: int, epoch_length: int, **more: Any
    ) -> 'StatelessLR':
        if warmup_epochs < 0:
            raise UsageError(f'warmup_epochs must be 0 or more, not {warmup_epochs}.')
        lengths = dict(warmup_iters=warmup_epochs * epoch_length, end=end * epoch_length)
        more.update(lengths, by_epoch=False, iters_per_step=optimizer._accumulative_counts)
        return cls(optimizer, **more)

    def factor(self, step: int) -> float:
        """The share of the full rate. `step` counts from 0."""
        if step < self.warmup_steps:
            return min((step + 1) / self.warmup_steps, 1.0)
        return self.decay(step)

    def decay(self, step: int) -> float:
        raise NotImplementedError

    def decay_progress(self, step: int) -> float:
        """From 0 at the end of the warm-up to 1 at the end of the run."""
        if step >= self.total_steps:
            return 1.0
        return (step - self.warmup_steps) / (self.total_steps - self.warmup_steps)

    def seek(self, iteration: int) -> None:
        self.iteration = iteration
        factor = self.factor(iteration // self.iters_per_step)
        self._last_value = [factor * rate for rate in self.base_values]
        for group, rate in zip(self.optimizer.param_groups, self._last_value, strict=True):
            group['lr'] = rate

    def step(self) -> None:
        self.seek(self.iteration + 1)

    def state_dict(self) -> dict[str, Any]:
        return {'iteration': self.iteration}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seek(state_dict['iteration'])


@PARAM_SCHEDULERS.register_module()
class WarmupCosineLR(StatelessLR):
    """A half cosine down to `min_lr`, which layer decay scales as it does the rate."""

    def __init__(self, *args: Any, min_lr: float = 0.0, **kwargs: Any) -> None:
        self.min_lr = min_lr
        super().__init__(*args, **kwargs)

    def decay(self, step: int) -> float:
        floor = self.min_lr and self.min_lr / max(self.base_values[0], self.min_lr)
        return floor + (1 - floor) * (1 + math.cos(math.pi * self.decay_progress(step))) / 2


@PARAM_SCHEDULERS.register_module()
class WarmupLinearLR(StatelessLR):
    """A straight line down to 0."""

    def decay(self, step: int) -> float:
        return 1 - self.decay_progress(step)


@PARAM_SCHEDULERS.register_module()
class WarmupStepLR(StatelessLR):
    """A tenfold drop at each of `drops`, which are shares of the run."""

    def __init__(self, *args: Any, drops: Sequence[float], **kwargs: Any) -> None:
        if not all(0 < share <= 1 for share in drops):
            raise UsageError(f'drops are shares of the run, from 0 to 1, not {drops}.')
        self.drops = drops
        super().__init__(*args, **kwargs)

    def decay(self, step: int) -> float:
        return 0.1 ** sum(step >= round(share * self.total_steps) for share in self.drops)
