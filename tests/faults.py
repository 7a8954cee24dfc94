"""A hook that brings about faults, also in other processes."""

import os
import signal
import time
from pathlib import Path

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from hpm_mm.engine.loop import model_of


@HOOKS.register_module()
class FaultHook(Hook):
    """On one `rank`, does `what` before each of the iterations `at`, which count from 0."""

    def __init__(self, what, at, rank=0, in_validation=False):
        self.what, self.in_validation, self.rank = what, in_validation, rank
        self.at = at if isinstance(at, list | tuple) else [at]
        self.handles = []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if not self.in_validation and runner.iter in self.at and runner.rank == self.rank:
            self.strike(runner)

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        if self.in_validation and batch_idx in self.at and runner.rank == self.rank:
            self.strike(runner)

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        while self.handles:
            self.handles.pop().remove()

    def strike(self, runner):
        model = model_of(runner)
        if self.what == 'features':
            spoil = model.backbone.register_forward_hook(
                lambda _, __, outputs: tuple(each * float('nan') for each in outputs)
            )
            self.handles.append(spoil)
        elif self.what == 'gradient':
            weight = next(each for each in model.parameters() if each.requires_grad)
            self.handles.append(weight.register_hook(lambda gradient: gradient + float('inf')))
        elif self.what == 'loss':  # whose gradient is finite
            spoil = model.register_forward_hook(
                lambda _, __, losses: losses | dict(loss_pred=losses['loss_pred'] + float('inf'))
            )
            self.handles.append(spoil)
        elif self.what == 'wait':
            Path('waiting').touch()
            time.sleep(1)
        elif not Path('struck').exists():  # a signal, once in all the launches of a test
            Path('struck').touch()
            os.kill(os.getpid(), getattr(signal, self.what))


def fault(what, at, **more):
    """As `cfg_options`."""
    return {'default_hooks.fault': dict(type='FaultHook', what=what, at=at, **more)}
