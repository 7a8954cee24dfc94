"""The hook that moves the teacher and the curriculum."""

import math
from typing import Any

import numpy as np
from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS

from hpm_mm.checkpoints import native
from hpm_mm.engine.hooks.non_finite import bad_steps_in_a_row
from hpm_mm.engine.loop import model_of
from hpm_mm.engine.schedules import teacher_momentum
from hpm_mm.errors import UsageError
from hpm_mm.models.losses import BLIND_LOSSES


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

    def after_load_checkpoint(self, runner: Runner, checkpoint: native.Checkpoint) -> None:
        if native.is_native(checkpoint):
            rest = native.header_of(checkpoint).get('warm_start')
            model_of(runner).warm_start.skill = rest['skill'] if rest else 1.0

    def before_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        model, epoch_length = model_of(runner), len(runner.train_dataloader)
        counts = runner.optim_wrapper._accumulative_counts
        model.warm_start.step, share = runner.iter // counts, 0.0
        if not model.warm_start.is_on:
            # The curriculum takes up the part of the run that follows the warm start's steps.
            skipped = model.warm_start.steps * counts / epoch_length
            num_epochs = math.ceil(runner.max_iters / epoch_length)
            model.progress = (_epoch(runner) + 1 - skipped) / (num_epochs - skipped)
            share = model.masking.share_at(model.progress)
        runner.message_hub.update_scalar('train/hard_share', share)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        model = model_of(runner)
        if is_warming := model.warm_start.is_on:
            model.warm_start.observe(_skill(model, outputs))
        has_stepped = runner.optim_wrapper.should_update() and not bad_steps_in_a_row(runner)
        if model.teacher is None or not has_stepped:
            return
        total_steps = math.ceil(runner.max_iters / runner.optim_wrapper._accumulative_counts)
        momentum = teacher_momentum(
            _epoch(runner), total_steps, self.start, self.end, self.ramp_epochs
        )
        # An average would remember the new part's first steps. But a student whose target is its
        # own copy would collapse, so then only the neck is copied.
        if is_warming and not model.teacher_is_target:
            momentum = 0.0
        model.teacher.follow(model, momentum)
        if is_warming and model.teacher_is_target and model.neck.predictor is not None:
            model.teacher.follow(model, 0.0, part='neck')
        runner.message_hub.update_scalar('train/teacher_momentum', momentum)

    def after_train(self, runner: Runner) -> None:
        if model_of(runner).masking.learned and model_of(runner).warm_start.is_on:
            runner.logger.warning(
                'All masks were random: the run ended before the new loss predictor had learned '
                'to rank patches. A longer run, or --init from this one, carries on with that.'
            )


def _skill(model: Any, losses: dict[str, Any]) -> float:
    """The same on all ranks, so that they start to pick masks together."""
    if model.head.pred_loss is None:
        return 1.0
    loss = losses['loss_pred'].detach().clone()
    all_reduce(loss, 'mean')
    # A step whose loss is not finite gets skipped, and must not spoil this either.
    return 1 - loss.item() / BLIND_LOSSES[model.head.pred_loss] if loss.isfinite() else 0.0


def _epoch(runner: Runner) -> int:
    # An iteration-based loop keeps `runner.epoch` at 0.
    return runner.iter // len(runner.train_dataloader)
