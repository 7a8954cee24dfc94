"""Ends a run on request, with a checkpoint."""

from typing import Any, NoReturn

import torch
from mmengine.dist import all_gather_object, all_reduce, barrier
from mmengine.hooks import Hook
from mmengine.runner import Runner

from hpm_mm.engine.hooks.checkpoint import PacedCheckpointHook
from hpm_mm.engine.signals import StopRequest
from hpm_mm.errors import RunStopped


class StopHook(Hook):
    """All ranks stop together, after an optimiser step or in a validation, if any was asked to."""

    priority = 'LOWEST'  # the step must be over for every other hook

    def __init__(self) -> None:
        self.request = StopRequest()
        self.ranks_validate_in_step = True

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        if runner.optim_wrapper.should_update() and (number := self._signal_on_any_rank(runner)):
            self._stop(runner, number, runner.iter + 1)

    def before_val_epoch(self, runner: Runner) -> None:
        self.ranks_validate_in_step = len(set(all_gather_object(len(runner.val_dataloader)))) == 1

    def after_val_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        if self.ranks_validate_in_step and (number := self._signal_on_any_rank(runner)):
            self._stop(runner, number, runner.iter)

    def _signal_on_any_rank(self, runner: Runner) -> int:
        if not runner.distributed:
            return self.request.signal_number
        number = torch.tensor([self.request.signal_number])
        all_reduce(number, 'max')
        return int(number)

    def _stop(self, runner: Runner, signal_number: int, iteration: int) -> NoReturn:
        savers = [hook for hook in runner.hooks if isinstance(hook, PacedCheckpointHook)]
        saved = savers[0].save_interim(runner, iteration) if savers else None
        runner.call_hook('after_stop')
        runner.visualizer.close()
        barrier()  # a launcher may kill the rank that saves as soon as another exits
        raise RunStopped(signal_number, saved if runner.rank == 0 else None)
