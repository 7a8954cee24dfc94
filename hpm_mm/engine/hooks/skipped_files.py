"""Tells the user about the files that the loader's workers could not read."""

from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from hpm_mm.datasets.stand_ins import PROBLEM_SEPARATOR, mostly_unreadable

REPORT_INTERVAL = 1000


@HOOKS.register_module()
class SkippedFilesHook(Hook):
    """Names each unreadable file once, and stops a run in which most files are unreadable."""

    def __init__(self) -> None:
        self.problems: set[str] = set()
        self.unreported: list[str] = []

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        for skipped in filter(None, data_batch.get('skipped', ())):
            self.unreported += skipped.split(PROBLEM_SEPARATOR)

    def after_train_iter(self, runner: Runner, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        # A run that counts iterations is one long epoch.
        if runner.max_epochs == 1 and self.every_n_inner_iters(batch_idx, REPORT_INTERVAL):
            self.after_train_epoch(runner)

    def after_train_epoch(self, runner: Runner) -> None:
        # Only the first rank's warnings reach the console and the log.
        found = {problem for rank in all_gather_object(self.unreported) for problem in rank}
        self.unreported = []
        for problem in sorted(found - self.problems):
            runner.logger.warning(f'Skipped: {problem}')
        self.problems |= found
        dataset = runner.train_dataloader.dataset
        if 2 * len(self.problems) > len(dataset):
            raise mostly_unreadable(dataset.data_root, min(self.problems))

    def after_train(self, runner: Runner) -> None:
        if self.problems:
            runner.logger.warning(f'Unreadable files skipped in all: {len(self.problems)}.')
