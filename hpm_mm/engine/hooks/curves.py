"""The run's speed, and its history as a picture and as final numbers."""

import math
from collections import defaultdict, deque
from pathlib import Path
from statistics import fmean
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from hpm_mm.datasets.listing import CURVES_NAME
from hpm_mm.engine import history
from hpm_mm.engine.hooks.paced import PacedHook, is_at_mark
from hpm_mm.engine.hooks.results import write_metrics
from hpm_mm.visualization.curves import draw_curves

SPEED_WINDOW = 100
MEANS = ('loss_rec', 'loss_pred', 'grad_norm', 'images_per_second', 'data_wait_share')
LATEST = ('lr', 'hard_share', 'teacher_momentum')


@HOOKS.register_module()
class SpeedHook(Hook):
    """Logs images per second over all ranks, this rank's wait for data, and the steps' time."""

    def before_train(self, runner: Runner) -> None:
        self.recent: deque[tuple[int, float, float]] = deque(maxlen=SPEED_WINDOW)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        hub = runner.message_hub
        if 'train/time' not in hub.log_scalars:  # the config has no IterTimerHook
            return
        times = [hub.get_scalar(f'train/{name}').current() for name in ('time', 'data_time')]
        # Checkpoints keep the hub's info, so this counts each step once, however a run was cut.
        total = hub.get_info('training_seconds', 0.0) + float(times[0])
        hub.update_info('training_seconds', total)
        self.recent.append((runner.world_size * len(data_batch['inputs']), *times))
        images, seconds, waiting = map(sum, zip(*self.recent, strict=True))
        hub.update_scalar('train/images_per_second', images / seconds)
        hub.update_scalar('train/data_wait_share', waiting / seconds)


@HOOKS.register_module()
class CurvesHook(PacedHook):
    """Adds the training figures to the history, draws that, and ends with `metrics.json`."""

    priority = 'LOW'  # after the hooks whose figures it draws
    looks_at_start = False
    last_seconds = 0.4

    def __init__(self, max_time_share: float = 0.003) -> None:
        super().__init__(max_time_share)
        self.since_mark: dict[str, list[float]] = defaultdict(list)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        logged = runner.message_hub.log_scalars
        for name in (*MEANS, *LATEST):
            if (buffer := logged.get(f'train/{name}')) and math.isfinite(value := buffer.current()):
                self.since_mark[name].append(value)
        if is_at_mark(runner):
            values = {
                name: fmean(seen) if name in MEANS else seen[-1]
                for name, seen in self.since_mark.items()
            }
            if seconds := runner.message_hub.get_info('training_seconds'):
                values.update(training_seconds=seconds)
            history.keep(runner, runner.iter + 1, values)
            self.since_mark.clear()
        super().after_train_iter(runner)

    @master_only
    def look(self, runner: Runner, step: int) -> None:
        work_dir = Path(runner.work_dir)
        curves = history.read_history(work_dir)
        draw_curves(curves, len(runner.train_dataloader)).save(work_dir / CURVES_NAME)
        if step == runner.max_iters:
            write_metrics(work_dir, {name: curve[max(curve)] for name, curve in curves.items()})
