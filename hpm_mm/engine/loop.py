"""mmengine's training loops, with data that follows the model and seeds that follow the step."""

import itertools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from mmengine.model import is_model_wrapper
from mmengine.registry import LOOPS
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop, Runner
from torch import nn
from torch.utils.data import DataLoader

from hpm_mm.datasets.sampler import SkippingOnce
from hpm_mm.errors import UsageError, require_count
from hpm_mm.models import HPM


def model_of(runner: Runner) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def batch_size_of(runner: Runner) -> int:
    """Of one rank's pass. A loader with a batch sampler of its own does not know it."""
    loader = runner.train_dataloader
    return loader.batch_size or getattr(loader.batch_sampler, 'batch_size', 1)


@LOOPS.register_module()
class HPMTrainLoop(EpochBasedTrainLoop):
    _epoch: int

    def __init__(
        self,
        runner: Runner,
        dataloader: DataLoader[Any] | dict[str, Any],
        max_epochs: int,
        **kwargs: Any,
    ) -> None:
        require_count('max_epochs', max_epochs)
        if isinstance(dataloader, dict):
            dataloader = _complete_loader(dataloader, runner)
        super().__init__(runner, dataloader, max_epochs, **kwargs)

    def run_epoch(self) -> None:
        """From where the run stands, which after a resume may be within the epoch."""
        self.runner.call_hook('before_train_epoch')
        self.runner.model.train()
        start = self.iter - self.epoch * len(self.dataloader)
        start = start if 0 <= start <= len(self.dataloader) else 0  # a stock Runner, another batch
        for index, batch in enumerate(_batches_after(start, self.dataloader), start):
            self.run_iter(index, batch)
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1

    def run_iter(self, idx: int, data_batch: dict[str, Any]) -> None:
        if isinstance(model := model_of(self.runner), HPM):
            img_size = model.backbone.img_size
            if (crop_size := tuple(data_batch['inputs'].shape[-2:])) != img_size:
                raise UsageError(
                    f'The loader gives {crop_size} images, but model.backbone.img_size is '
                    f'{img_size}.'
                )
        _seed_batch(self.runner, self.iter)
        super().run_iter(idx, data_batch)


@LOOPS.register_module()
class HPMStepLoop(IterBasedTrainLoop):
    """For the downstream recipes that count steps. It resumes without loading past batches.

    An iteration is an optimiser step with all its accumulated batches, where mmengine's is a
    batch. So the schedule and the intervals stay as they are when accumulation replaces GPUs.
    """

    _iter: int

    def __init__(
        self, runner: Runner, dataloader: dict[str, Any], max_iters: int, **kwargs: Any
    ) -> None:
        require_count('max_iters', max_iters)
        if isinstance(model_of(runner), HPM):
            raise UsageError('Pre-training counts epochs, so train_cfg needs an HPMTrainLoop.')
        if not _has_type(dataloader['sampler'], 'HPMSampler'):
            raise UsageError("HPMStepLoop needs train_dataloader.sampler=dict(type='HPMSampler').")
        loader = _complete_loader(dataloader, runner)
        # The parent would start workers on the first batches, which a resumed run never uses.
        with mock.patch('mmengine.runner.loops._InfiniteDataloaderIterator'):
            super().__init__(runner, loader, max_iters, **kwargs)

    def run(self) -> nn.Module:
        runner = self.runner
        counts = runner.optim_wrapper._accumulative_counts
        runner.optim_wrapper.initialize_count_status(
            runner.model, counts * self.iter, counts * self.max_iters
        )
        batches = self._batches_from(counts * self.iter)
        runner.call_hook('before_train')
        runner.call_hook('before_train_epoch')
        while self.iter < self.max_iters and not self.stop_training:
            runner.model.train()
            self.run_iter([next(batches) for _ in range(counts)])
            self._decide_current_val_interval()
            is_due = self.iter % self.val_interval == 0 or self.iter == self.max_iters
            if runner.val_loop is not None and self.iter >= self.val_begin and is_due:
                runner.val_loop.run()
        runner.call_hook('after_train_epoch')
        runner.call_hook('after_train')
        return runner.model

    def run_iter(self, batches: list[dict[str, Any]]) -> None:
        runner, logs = self.runner, []
        whole = {key: [item for batch in batches for item in batch[key]] for key in batches[0]}
        runner.call_hook('before_train_iter', batch_idx=self.iter, data_batch=whole)
        for number, batch in enumerate(batches, start=self.iter * len(batches)):
            _seed_batch(runner, number)
            log = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)
            logs.append({name: value.detach() for name, value in log.items()})
        means = {name: sum(log[name] for log in logs) / len(logs) for name in logs[0]}
        runner.call_hook('after_train_iter', batch_idx=self.iter, data_batch=whole, outputs=means)
        self._iter += 1

    def _batches_from(self, position: int) -> Iterator[dict[str, Any]]:
        first_epoch, start = divmod(position, len(self.dataloader))
        for epoch in itertools.count(first_epoch):
            self.dataloader.batch_sampler.sampler.set_epoch(epoch)
            yield from _batches_after(start, self.dataloader)
            start = 0


def _batches_after(count: int, loader: DataLoader[Any]) -> Iterator[dict[str, Any]]:
    """The rest of an epoch. The first `count` batches are passed over as indices, never loaded."""
    if count:  # a loader refuses to have this set in the usual way
        vars(loader)['batch_sampler'] = SkippingOnce(loader.batch_sampler, count)
    return iter(loader)


def _seed_batch(runner: Runner, number: int) -> None:
    """Masks and mixups differ between ranks, and a resumed run draws those of an unbroken one."""
    seed = np.random.SeedSequence([runner.seed, runner.rank, number]).generate_state(1).item()
    torch.manual_seed(seed)
    np.random.seed(seed)


def _complete_loader(loader: dict[str, Any], runner: Runner) -> dict[str, Any]:
    """Fill in what the config states elsewhere."""
    loader = applicable_options(loader)
    if _has_type(loader['dataset'], 'HPMImageFolder'):
        loader['dataset'] = {'img_size': model_of(runner).backbone.img_size, **loader['dataset']}
    if _has_type(loader['sampler'], 'HPMSampler'):
        wrapper = runner.optim_wrapper
        is_config = isinstance(wrapper, dict)
        counts = (
            wrapper.get('accumulative_counts', 1) if is_config else wrapper._accumulative_counts
        )
        require_count('batch_size', loader['batch_size'])
        require_count('accumulative_counts', counts)
        loader['sampler'] = {'step_size': loader['batch_size'] * counts, **loader['sampler']}
    return loader


def applicable_options(loader: dict[str, Any]) -> dict[str, Any]:
    """A loader's config, without what needs workers or a GPU where there are none."""
    loader = dict(loader)
    if not loader.get('num_workers'):
        loader['persistent_workers'] = False
    if not torch.cuda.is_available():
        loader['pin_memory'] = False
    return loader


def _has_type(config: object, name: str) -> bool:
    return isinstance(config, dict) and config.get('type') == name
