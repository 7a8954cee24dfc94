"""A progress bar with the losses."""

import time
from collections import defaultdict
from statistics import fmean
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

NUM_LINES = 10
MAX_SECONDS_BETWEEN_LINES = 600
REDRAW_SECONDS = 0.2


@HOOKS.register_module()
class ProgressBarHook(Hook):
    """A live bar on a terminal. Anywhere, it leaves a line behind at each tenth of the run.

    The losses shown are the means since the last such line.
    """

    @master_only
    def before_train(self, runner: Runner) -> None:
        self.progress = Progress(
            TextColumn('{task.description}'),
            BarColumn(bar_width=16),
            TaskProgressColumn(),
            TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            TextColumn('{task.fields[losses]}'),
            auto_refresh=False,  # no thread, since the loader is about to fork
            transient=True,
            speed_estimate_period=MAX_SECONDS_BETWEEN_LINES,
        )
        self.task = self.progress.add_task(
            '', total=runner.max_iters, completed=runner.iter, losses=''
        )
        self.losses: dict[str, list[float]] = defaultdict(list)
        self.line_time = self.redraw_time = time.monotonic()
        if self.progress.console.is_interactive:
            self.progress.start()
            self.progress.console.show_cursor()  # a killed run could not bring it back

    @master_only
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for name in outputs:
            if name.startswith('loss_'):
                self.losses[name].append(outputs[name].item())
        done, now = runner.iter + 1, time.monotonic()
        line_due = (
            NUM_LINES * done // runner.max_iters > NUM_LINES * runner.iter // runner.max_iters
            or now - self.line_time > MAX_SECONDS_BETWEEN_LINES
        )
        if not line_due and now - self.redraw_time < REDRAW_SECONDS:
            return

        epochs = str(runner.max_epochs)
        self.progress.update(
            self.task,
            description=f'epoch {runner.epoch + 1:{len(epochs)}}/{epochs}',
            completed=done,
            losses=' '.join(f'{name} {fmean(values):.3f}' for name, values in self.losses.items()),
            refresh=True,
        )
        self.redraw_time = now
        if line_due:
            self.progress.console.print(self.progress.get_renderable())
            self.losses.clear()
            self.line_time = now

    @master_only
    def after_train(self, runner: Runner) -> None:
        if self.progress.live.is_started:
            self.progress.stop()
