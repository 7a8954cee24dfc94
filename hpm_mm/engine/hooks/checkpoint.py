"""When checkpoints are saved, and what goes into them."""

import time
from typing import Any

import torch
from mmengine.hooks import CheckpointHook, Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from hpm_mm.checkpoints import native
from hpm_mm.checkpoints.lineage import lineage_of
from hpm_mm.engine.loop import model_of
from hpm_mm.engine.normalization import normalization_of
from hpm_mm.errors import UsageError
from hpm_mm.models import HPM


@HOOKS.register_module()
class CheckpointFormatHook(Hook):
    """Makes any runner's checkpoints plain and self-describing."""

    priority = 'LOWEST'  # after whatever other hooks add

    def after_load_checkpoint(self, runner: Runner, checkpoint: native.Checkpoint) -> None:
        if native.is_native(checkpoint):
            model_of(runner).backbone.lineage = lineage_of(checkpoint)

    def before_save_checkpoint(self, runner: Runner, checkpoint: native.Checkpoint) -> None:
        model = model_of(runner)
        history: dict[str, Any] = dict(lineage=getattr(model.backbone, 'lineage', []))
        if runner._train_loop is not None:
            history.update(num_images=len(runner.train_dataloader.dataset))
            history.update(num_processes=runner.world_size)
            steps = checkpoint['meta']['iter'] // runner.optim_wrapper._accumulative_counts
            if isinstance(model, HPM) and (rest := model.warm_start.rest_after(steps)):
                history.update(warm_start=rest)
        checkpoint['meta'].update(_header(model, **history))
        # These log histories are the objects that keep mmengine from loading its own files.
        hub = checkpoint['message_hub']
        hub['log_scalars'] = {}
        hub['runtime_info'] = native.plain(hub['runtime_info'])
        hub['resumed_keys'] = dict.fromkeys(hub['runtime_info'], True)
        checkpoint.update(native.plain(checkpoint))


def _header(model: Any, **history: object) -> dict[str, Any]:
    if isinstance(model, HPM):
        return native.header(model.settings, **history)
    settings = dict(
        backbone=getattr(model.backbone, 'settings', {}),
        data_preprocessor=normalization_of(model.data_preprocessor),
    )
    return native.header(settings, downstream=type(model).__name__, **history)


@HOOKS.register_module()
class PacedCheckpointHook(CheckpointHook):
    """mmengine's hook, but it passes over epochs too short to be worth a save.

    Args:
        max_time_share: The most of the run's time that saving may take. 1 saves every time.
    """

    def __init__(self, max_time_share: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.args:  # the parent would fail on these only at the first save
            raise UsageError(f'The checkpoint hook has no option {", ".join(self.args)}.')
        if not 0 < max_time_share <= 1:
            raise UsageError(f'max_time_share must be above 0 and at most 1, not {max_time_share}.')
        self.max_time_share = max_time_share
        self.next_save_time = 0.0

    def after_train_epoch(self, runner: Runner) -> None:
        # Ranks may disagree here. That is safe, since saving involves no other rank.
        if time.monotonic() >= self.next_save_time or self.is_last_train_epoch(runner):
            super().after_train_epoch(runner)

    def _save_checkpoint(self, runner: Runner) -> None:
        start = time.monotonic()
        if not torch.stack([tensor.isfinite().all() for tensor in runner.model.parameters()]).all():
            when = f'in epoch {runner.epoch + 1}' if self.by_epoch else f'by step {runner.iter + 1}'
            raise UsageError(
                f'Training diverged {when}: the weights are no longer finite '
                f'and were not saved. Lower optim_wrapper.optimizer.lr and resume.'
            )
        super()._save_checkpoint(runner)
        self.next_save_time = start + (time.monotonic() - start) / self.max_time_share
