"""Tells the user about the files that could not be read."""

from pathlib import Path
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from hpm_mm.datasets.stand_ins import PROBLEM_SEPARATOR, mostly_unreadable

REPORT_INTERVAL = 200
SKIPPED_NAME = 'skipped_files.txt'


@HOOKS.register_module()
class SkippedFilesHook(Hook):
    """Names each unreadable file once, and stops a run in which most files are unreadable.

    The work dir's `skipped_files.txt` has them all, also those from before a resume.
    """

    def before_run(self, runner: Runner) -> None:
        self.path = Path(runner.work_dir, SKIPPED_NAME)
        self.named: set[str] = set()
        self.in_training: set[str] = set()  # since this launch: files may have been mended
        self.unreported: set[str] = set()

    def before_train(self, runner: Runner) -> None:
        if runner.rank == 0 and runner.iter > 0 and self.path.exists():  # only it names files
            self.named = set(self.path.read_text('utf-8', 'replace').splitlines())
        if runner.val_loop is not None:
            self.before_val(runner)

    def before_val(self, runner: Runner) -> None:
        self._name(runner, getattr(runner.val_dataloader.dataset, 'unreadable', []))

    def before_test(self, runner: Runner) -> None:
        self._name(runner, getattr(runner.test_dataloader.dataset, 'unreadable', []))

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        for skipped in filter(None, data_batch.get('skipped', ())):
            self.unreported.update(skipped.split(PROBLEM_SEPARATOR))

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        if self.every_n_train_iters(runner, REPORT_INTERVAL):
            self.after_train_epoch(runner)

    def after_train_epoch(self, runner: Runner) -> None:
        self.after_stop(runner)
        dataset = runner.train_dataloader.dataset
        if 2 * len(self.in_training) > len(dataset):
            raise mostly_unreadable(dataset.data_root, min(self.in_training))

    def after_stop(self, runner: Runner) -> None:
        found = set().union(*all_gather_object(self.unreported - self.in_training))
        self.unreported.clear()
        self.in_training |= found
        self._name(runner, list(found))

    def after_files_skipped(self, runner: Runner, problems: list[str]) -> None:
        """For other hooks that read files."""
        self._name(runner, problems)

    def after_run(self, runner: Runner) -> None:
        if self.named:
            runner.logger.warning(
                f'Unreadable files skipped in all: {len(self.named)}. {self.path} lists them.'
            )

    def _name(self, runner: Runner, problems: list[str]) -> None:
        new = sorted(set(problems) - self.named)
        if new and runner.rank == 0:
            with self.path.open('a' if self.named else 'w', encoding='utf-8') as file:
                for problem in new:
                    runner.logger.warning(f'Skipped: {problem}')
                    print(problem, file=file)
        self.named.update(new)
