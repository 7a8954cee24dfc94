"""Keeps BatchNorm's statistics the same on all ranks when they are scored."""

from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner


@HOOKS.register_module()
class BroadcastBuffersHook(Hook):
    """Validation uses the first rank's buffers, so it scores the model that the checkpoint holds.

    mmengine's `SyncBuffersHook` averages them, and in a run that counts steps, after the save.
    """

    def before_val_epoch(self, runner: Runner) -> None:
        for buffer in runner.model.buffers():
            broadcast(buffer)
