"""The hook that moves the teacher and the curriculum."""

import math
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS

from hpm_mm.engine.loop import model_of
from hpm_mm.engine.schedules import teacher_momentum
from hpm_mm.errors import UsageError


@HOOKS.register_module()
class HPMEMAHook(Hook):
    """Tells the model how far the run is, and updates its teacher after each optimiser step.

    Args:
        momentum: At epoch 0, and from `ramp_epochs` on.
    """

    def __init__(
        self, momentum: tuple[float, float] = (0.999, 0.9999), ramp_epochs: int = 100
    ) -> None:
        if np.shape(momentum) != (2,) or not all(0 <= value <= 1 for value in momentum):
            raise UsageError(f'momentum must be (start, end), each from 0 to 1, not {momentum!r}.')
        self.start, self.end = momentum
        self.ramp_epochs = ramp_epochs

    def before_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        model, epoch_length = model_of(runner), len(runner.train_dataloader)
        num_epochs = math.ceil(runner.max_iters / epoch_length)
        warm_iters = model.warm_start.steps * runner.optim_wrapper._accumulative_counts
        model.warm_start.is_on = runner.iter < warm_iters
        share = 0.0
        if not model.warm_start.is_on:  # the curriculum takes up the rest of the run
            warm_epochs = warm_iters / epoch_length
            model.progress = (_epoch(runner) + 1 - warm_epochs) / (num_epochs - warm_epochs)
            share = model.masking.share_at(model.progress)
        runner.message_hub.update_scalar('train/hard_share', share)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        model = model_of(runner)
        if model.teacher is None or not runner.optim_wrapper.should_update():
            return
        total_steps = math.ceil(runner.max_iters / runner.optim_wrapper._accumulative_counts)
        momentum = teacher_momentum(
            _epoch(runner), total_steps, self.start, self.end, self.ramp_epochs
        )
        if model.warm_start.is_on:  # an average would remember the new part's random start
            momentum = 0.0
        model.teacher.follow(model, momentum)
        runner.message_hub.update_scalar('train/teacher_momentum', momentum)


def _epoch(runner: Runner) -> int:
    # An iteration-based loop keeps `runner.epoch` at 0.
    return runner.iter // len(runner.train_dataloader)
