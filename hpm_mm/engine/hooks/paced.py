"""When a look at the model is worth its time."""

import time
from typing import Any

from mmengine.dist import broadcast_object_list, master_only
from mmengine.hooks import Hook, IterTimerHook
from mmengine.runner import Runner

from hpm_mm.engine.history import mark_start
from hpm_mm.engine.loop import model_of
from hpm_mm.engine.watched import Watched, watched_images
from hpm_mm.errors import UsageError, require_count

NUM_MARKS = 200


def is_at_mark(runner: Runner) -> bool:
    """Whether this iteration ends one of `NUM_MARKS` equal parts of the run's optimiser steps."""
    counts = runner.optim_wrapper._accumulative_counts
    step, rest = divmod(runner.iter + 1, counts)
    total = max(runner.max_iters // counts, 1)
    return rest == 0 and NUM_MARKS * step // total > NUM_MARKS * (step - 1) // total


class PacedHook(Hook):
    """Calls `look` at the run's start and end, and between them as often as time allows.

    Args:
        max_time_share: The most of the run's time that it may take. With 1 it looks at every
            mark, and with 0 only at the end.
    """

    priority = 'BELOW_NORMAL'  # after the teacher's update
    looks_at_start = True
    last_seconds = 0.1  # what a look took, or before the first, a guess

    def __init__(self, max_time_share: float) -> None:
        if not 0 <= max_time_share <= 1:
            raise UsageError(f'max_time_share must be from 0 to 1, not {max_time_share}.')
        self.max_time_share = max_time_share
        self.is_on = True

    def look(self, runner: Runner, step: int) -> None:
        """Called on every rank, with the model in eval mode, after `step` iterations."""
        raise NotImplementedError

    def before_train(self, runner: Runner) -> None:
        mark_start(runner)
        self.start_time, self.first_iter = time.monotonic(), runner.iter
        self.seconds_spent, self.last_step = 0.0, runner.iter
        if self.is_on and self.looks_at_start and self.max_time_share and runner.iter == 0:
            self._timed_look(runner, 0)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        if self.is_on and runner.iter + 1 < runner.max_iters and is_at_mark(runner):
            decision = [self._has_time(runner)]
            broadcast_object_list(decision)
            if decision[0]:
                self._timed_look(runner, runner.iter + 1)

    def after_train(self, runner: Runner) -> None:
        if self.is_on:
            self._timed_look(runner, runner.iter)
            runner.logger.info(f'{type(self).__name__} took {self.seconds_spent:.1f} s in all.')

    def _has_time(self, runner: Runner) -> bool:
        """Spreads the looks that the rest of the run can afford evenly over it."""
        step, end = runner.iter + 1, runner.max_iters
        elapsed = time.monotonic() - self.start_time
        run_seconds = elapsed * (end - self.first_iter) / (step - self.first_iter)
        looks_left = (self.max_time_share * run_seconds - self.seconds_spent) / self.last_seconds
        is_due = (step - self.last_step) * looks_left >= end - self.last_step
        return self.max_time_share == 1 or (is_due and looks_left >= 2)

    def _timed_look(self, runner: Runner, step: int) -> None:
        start, model = time.monotonic(), model_of(runner)
        was_training = model.training
        model.eval()
        self.look(runner, step)
        model.train(was_training)
        self.last_seconds, self.last_step = max(time.monotonic() - start, 1e-6), step
        self.seconds_spent += self.last_seconds
        for timer in runner.hooks:
            if isinstance(timer, IterTimerHook) and hasattr(timer, 't'):
                timer.t += self.last_seconds  # or it would count as waiting for data


class WatchingHook(PacedHook):
    """The first rank looks at the same `num_images` each time, in the run's precision."""

    def __init__(self, num_images: int, max_time_share: float) -> None:
        super().__init__(max_time_share)
        if num_images != 0:
            require_count('num_images', num_images)
        self.num_images, self.is_on = num_images, num_images > 0
        self.watched: Watched | None = None

    def watch(self, runner: Runner, step: int, watched: Watched) -> None:
        raise NotImplementedError

    @master_only
    def look(self, runner: Runner, step: int) -> None:
        self.watched = self.watched or watched_images(runner, self.num_images)
        with runner.optim_wrapper.optim_context(model_of(runner)):
            self.watch(runner, step, self.watched)
