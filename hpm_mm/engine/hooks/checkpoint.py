"""When checkpoints are saved, and when old ones go."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import CheckpointHook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from hpm_mm.checkpoints.work_dir import point_to, remove_partial_files
from hpm_mm.engine.hooks.non_finite import bad_steps_in_a_row
from hpm_mm.errors import UsageError

INTERIM_NAME = 'iter_{:d}.pth'


@HOOKS.register_module()
class PacedCheckpointHook(CheckpointHook):
    """mmengine's hook, by the clock: it passes over short epochs, and saves within long ones.

    A file is deleted only once a newer one is safe. An interim one lasts until the next save.

    Args:
        max_time_share: The most of the run's time that saving after epochs may take.
        max_minutes: After this long without a save, the next optimiser step gets an interim one.
    """

    def __init__(self, max_time_share: float = 0.1, max_minutes: float = 15, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.args:  # the parent would fail on these only at the first save
            raise UsageError(f'The checkpoint hook has no option {", ".join(self.args)}.')
        if not 0 < max_time_share <= 1:
            raise UsageError(f'max_time_share must be above 0 and at most 1, not {max_time_share}.')
        if not (isinstance(max_minutes, int | float) and max_minutes >= 0):
            raise UsageError(f'max_minutes must be a number from 0, not {max_minutes!r}.')
        self.max_time_share, self.max_minutes = max_time_share, max_minutes
        self.next_save_time = 0.0

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        self.save_time, self.saved_iter = time.monotonic(), -1
        if runner.rank == 0:
            remove_partial_files(Path(self.out_dir))

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        # Ranks may disagree on the time. That is safe, since saving involves no other rank.
        if _may_be_diverging(runner) and not self.is_last_train_iter(runner):
            return
        super().after_train_iter(runner, *args, **kwargs)
        is_overdue = time.monotonic() - self.save_time >= 60 * self.max_minutes
        if is_overdue and runner.optim_wrapper.should_update():
            self.save_interim(runner, runner.iter + 1)

    def after_train_epoch(self, runner: Runner) -> None:
        is_due = time.monotonic() >= self.next_save_time and not _may_be_diverging(runner)
        if is_due or self.is_last_train_epoch(runner):
            super().after_train_epoch(runner)

    def save_interim(self, runner: Runner, iteration: int) -> str:
        """Make sure that a checkpoint holds the state after `iteration`, and return its path."""
        if self.saved_iter != iteration:
            meta = dict(epoch=runner.epoch, iter=iteration)
            self._save(runner, INTERIM_NAME.format(iteration), meta, is_interim=True)
        return str(self.last_ckpt)

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, int]) -> None:
        # The file lists those that are about to go, so a resume finishes an interrupted clean-up.
        steps = [
            *(old for old in runner.message_hub.get_info('keep_ckpt_ids', []) if old != step),
            step,
        ]
        if self.max_keep_ckpts > 0:
            runner.message_hub.update_info('keep_ckpt_ids', steps)
        self._save(runner, self.filename_tmpl.format(step), meta, is_interim=False)
        if self.max_keep_ckpts > 0:
            self._remove(runner, map(self.filename_tmpl.format, steps[: -self.max_keep_ckpts]))
            runner.message_hub.update_info('keep_ckpt_ids', steps[-self.max_keep_ckpts :])

    def _save(self, runner: Runner, name: str, meta: dict[str, int], is_interim: bool) -> None:
        start, hub = time.monotonic(), runner.message_hub
        _require_finite(runner)
        earlier, own = hub.get_info('interim_iters', []), [meta['iter']] * is_interim
        hub.update_info('interim_iters', earlier + own)
        self.last_ckpt = os.path.join(self.out_dir, name)
        hub.update_info('last_ckpt', self.last_ckpt)
        runner.save_checkpoint(
            self.out_dir,
            name,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
        )
        if runner.rank == 0:
            point_to(self.last_ckpt, Path(runner.work_dir))
        self._remove(runner, {*map(INTERIM_NAME.format, earlier)} - {name})
        hub.update_info('interim_iters', own)
        self.save_time, self.saved_iter = start, meta['iter']
        if not is_interim:
            self.next_save_time = start + (time.monotonic() - start) / self.max_time_share

    def _remove(self, runner: Runner, names: Iterable[str]) -> None:
        for name in names if runner.rank == 0 else []:
            Path(self.out_dir, name).unlink(missing_ok=True)


def _may_be_diverging(runner: Runner) -> bool:
    """Saves of such weights would push the last good ones out."""
    return bad_steps_in_a_row(runner) > 1


def _require_finite(runner: Runner) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in runner.model.parameters()]).all():
        raise UsageError(
            f'Training diverged by iteration {runner.iter}: the weights are no longer finite and '
            f'were not saved. Lower optim_wrapper.optimizer.lr and resume.'
        )
