"""mmengine 0.10 keeps a million values of each logged figure, and copies them all at each step.

So a long run grows by 16 MB for each figure, and slows down. This can go when `HistoryBuffer`
appends in place, or can be given a length.
"""

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

MIN_LENGTH = 1000


class ShortLogBuffersHook(Hook):
    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        processor = runner.log_processor
        # A custom statistic may be over an epoch, or the whole run.
        if self.every_n_train_iters(runner, MIN_LENGTH) and not processor.custom_cfg:
            for name, buffer in runner.message_hub.log_scalars.items():
                if name.startswith('train/'):
                    buffer.max_length = max(MIN_LENGTH, processor.window_size)
