"""A hook that records what a run did, also from other processes."""

import copy
from pathlib import Path

import torch
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS

from hpm_mm.engine.loop import model_of


@HOOKS.register_module()
class SpyHook(Hook):
    """Leaves one record for each batch in `spy<rank>.pt`."""

    priority = 'LOWEST'

    def before_train(self, runner):
        self.records = []
        model_of(runner).neck.register_forward_pre_hook(self.see_mask)

    def see_mask(self, neck, arguments):
        if neck.training:
            self.mask = arguments[-1]

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.rate = runner.optim_wrapper.optimizer.param_groups[0]['lr']
        self.before = copy.deepcopy(model_of(runner).state_dict())

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.records.append(
            dict(
                inputs=data_batch['inputs'].clone(),
                masked=self.mask.masked,
                num_hard=self.mask.num_hard,
                rate=self.rate,
                before=self.before,
                after=copy.deepcopy(model_of(runner).state_dict()),
            )
        )

    def after_train(self, runner):
        torch.save(self.records, Path(runner.work_dir, f'spy{runner.rank}.pt'))


SPY_OPTIONS = {'default_hooks.spy.type': 'SpyHook'}


def spy_records(work_dir, rank=0):
    return torch.load(Path(work_dir, f'spy{rank}.pt'), weights_only=True, map_location='cpu')
