"""Keeps a loss or gradient that is not finite away from the weights."""

from collections import deque
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from hpm_mm.engine.guarded_step import GuardedStep
from hpm_mm.engine.loop import model_of
from hpm_mm.errors import UsageError, require_count

WINDOW = 50
MAX_AT_THE_END = 3
FLOAT16_OVERFLOWS = 20  # its loss scale halves with each, and starts far too high


def bad_steps_in_a_row(runner: Runner) -> int:
    return runner.message_hub.get_info('bad_steps_in_a_row', 0)


@HOOKS.register_module()
class NonFiniteHook(Hook):
    """Skips such a step on all ranks, and stops the run if they persist.

    Args:
        max_skipped: The run stops once this many of its last 50 optimiser steps were skipped.
    """

    priority = 'HIGHEST'  # others ask whether the step was made

    def __init__(self, max_skipped: int = 10) -> None:
        require_count('max_skipped', max_skipped)
        self.max_skipped = max_skipped

    def before_train(self, runner: Runner) -> None:
        self.recent: deque[bool] = deque(maxlen=max(WINDOW, self.max_skipped))
        self.losses: list[dict[str, Tensor]] = []
        self.in_a_row = self.num_skipped = 0
        norms = [part for part in runner.model.modules() if isinstance(part, _BatchNorm)]
        self.statistics = [buffer for norm in norms for buffer in norm.buffers()]
        self.good_statistics = [buffer.clone() for buffer in self.statistics]
        self.step = GuardedStep(runner.optim_wrapper, model_of(runner))

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self.losses.append({name: value.detach() for name, value in outputs.items()})
        was_finite, self.step.was_finite = self.step.was_finite, None
        if was_finite is None:  # gradients are still accumulating
            return
        self.recent.append(not was_finite)
        self.in_a_row = 0 if was_finite else self.in_a_row + 1
        runner.message_hub.update_info('bad_steps_in_a_row', self.in_a_row, resumed=False)
        # BatchNorm learns in the forward pass, before anyone knows that the step is bad.
        for live, good in zip(self.statistics, self.good_statistics, strict=True):
            good.copy_(live) if was_finite else live.copy_(good)
        if not was_finite:
            self._report(runner)
        self.losses = []

    def _report(self, runner: Runner) -> None:
        own = {name for step in self.losses for name, value in step.items() if not value.isfinite()}
        terms = {name for names in all_gather_object(own) for name in names if 'loss' in name}
        culprit = ' and '.join(sorted(terms - {'loss'} or terms)) or 'the gradient'
        spare = FLOAT16_OVERFLOWS if self.step.scales_loss and not terms else 0
        is_last = runner.iter + 1 == runner.max_iters
        if sum(self.recent) >= self.max_skipped + spare or (
            is_last and self.in_a_row >= MAX_AT_THE_END + spare
        ):
            raise UsageError(
                f'Training diverged: in {sum(self.recent)} of the last {len(self.recent)} steps, '
                f'up to iteration {runner.iter + 1}, {culprit} was not finite. Those steps were '
                f'skipped, and the checkpoints hold finite weights. Resume with a lower '
                f"optim_wrapper.optimizer.lr, or with optim_wrapper.precision='float32'."
            )
        if not spare:
            self.num_skipped += 1
            runner.logger.warning(f'Skipped iteration {runner.iter + 1}: {culprit} was not finite.')

    def after_train(self, runner: Runner) -> None:
        self.step.remove()
        if self.num_skipped:
            runner.logger.warning(f'Steps skipped as not finite, in all: {self.num_skipped}.')
