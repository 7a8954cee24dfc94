"""What goes into a checkpoint."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from hpm_mm.checkpoints import native
from hpm_mm.checkpoints.lineage import lineage_of
from hpm_mm.engine.loop import model_of
from hpm_mm.engine.normalization import normalization_of
from hpm_mm.engine.resuming import position_of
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
            history.update(position_of(runner, checkpoint['meta']))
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
