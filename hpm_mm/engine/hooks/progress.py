"""A progress bar with the losses."""

import math
import time
from collections import defaultdict, deque
from statistics import fmean
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from hpm_mm.engine.loop import model_of

HEADLINES = ('accuracy/top1', 'coco/bbox_mAP', 'coco/segm_mAP', 'mIoU', 'aAcc')
GROUP_LABELS = dict(held_out='held out', training_images='training images', accuracy='k-NN')
NUM_LINES = 10
LOG_LINE_SECONDS = 60
MAX_TERMS = 2  # with more, only their sum fits on the line
MAX_LOSS_WINDOW = 200
SPEED_WINDOW_SECONDS = 600
REDRAW_SECONDS = 0.2


@HOOKS.register_module()
class ProgressBarHook(Hook):
    """Leaves a line at each tenth of the run; between them a live bar, or in a file more lines.

    The losses shown are recent means.
    """

    priority = 'LOW'  # after the monitors

    @master_only
    def before_train(self, runner: Runner) -> None:
        if origin := getattr(model_of(runner).backbone, 'origin', ''):
            print(origin, flush=True)
        self.progress = Progress(
            TextColumn('{task.description}'),
            BarColumn(bar_width=16),
            TaskProgressColumn(),
            TimeRemainingColumn(compact=True, elapsed_when_finished=True),
            TextColumn('{task.fields[losses]}'),
            auto_refresh=False,  # no thread, since the loader is about to fork
            transient=True,
            speed_estimate_period=SPEED_WINDOW_SECONDS,
        )
        self.task = self.progress.add_task(
            '', total=runner.max_iters, completed=runner.iter, losses=''
        )
        self.losses: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=MAX_LOSS_WINDOW))
        self.line_time = self.redraw_time = time.monotonic()
        self._print_news(runner)
        if self.progress.console.is_interactive:
            self.progress.start()
            self.progress.console.show_cursor()  # a killed run could not bring it back

    @master_only
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        terms = [name for name in outputs if name.startswith('loss_')]
        for name in terms if 0 < len(terms) <= MAX_TERMS else ['loss']:
            if math.isfinite(value := outputs[name].item()):
                self.losses[name].append(value)
        done, now = runner.iter + 1, time.monotonic()
        line_due = (
            NUM_LINES * done // runner.max_iters > NUM_LINES * runner.iter // runner.max_iters
            or (not self.progress.live.is_started and now - self.line_time > LOG_LINE_SECONDS)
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
            if done < runner.max_iters:  # then the last figures are about to come
                self._print_news(runner)
            self.losses.clear()
            self.line_time = now

    def _print_news(self, runner: Runner) -> None:
        """The monitors' figures since the last line."""
        groups = defaultdict(list)
        for key, value in runner.message_hub.get_info('news', {}).items():
            group, _, name = key.rpartition('/')
            groups[GROUP_LABELS.get(group, group)].append(f'{name} {value:.3f}')
        for label, figures in groups.items():
            self.progress.console.print(f'  {label}: {" ".join(figures)}', highlight=False)
        runner.message_hub.update_info('news', {}, resumed=False)

    @master_only
    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        scores = ' '.join(f'{name} {metrics[name]:.3g}' for name in HEADLINES if name in metrics)
        self.progress.console.print(f'val after epoch {runner.epoch}: {scores}', highlight=False)

    @master_only
    def after_train(self, runner: Runner) -> None:
        if self.progress.live.is_started:
            self.progress.stop()
        self._print_news(runner)

    after_stop = after_train
