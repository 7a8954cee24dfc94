"""Stops a downstream run whose model, weights and data do not belong together."""

from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch.nn.modules.batchnorm import BatchNorm1d, SyncBatchNorm, _BatchNorm

from hpm_mm.checkpoints import native
from hpm_mm.datasets import HPMCocoFolder
from hpm_mm.engine.loop import batch_size_of, model_of
from hpm_mm.engine.normalization import normalization_of
from hpm_mm.errors import UsageError, require_flag, some_of
from hpm_mm.models.backbone import require_same_vit

HEADS = ('head', 'roi_head.bbox_head', 'roi_head.mask_head', 'decode_head', 'auxiliary_head')


@HOOKS.register_module()
class TransferChecksHook(Hook):
    """Checks the normalisation, the classes and the batch size, before the first step.

    Args:
        same_normalization: False lets the run normalise otherwise than its checkpoint did.
    """

    priority = 'VERY_HIGH'

    def __init__(self, same_normalization: bool = True) -> None:
        require_flag('same_normalization', same_normalization)
        self.same_normalization = same_normalization
        self.trained_classes: list[str] | None = None

    def after_load_checkpoint(self, runner: Runner, checkpoint: native.Checkpoint) -> None:
        if not native.is_native(checkpoint):
            return
        if not native.downstream_kind(checkpoint):
            raise UsageError(
                'This is a pre-training checkpoint, and a fine-tuned one is needed here. To '
                'fine-tune it, train with --cfg-options model.backbone.init_cfg.checkpoint=FILE.'
            )
        settings, backbone = native.settings_of(checkpoint), model_of(runner).backbone
        if settings['backbone'] and hasattr(backbone, 'settings'):
            assumed = native.header_of(checkpoint).get('assumed', [])
            require_same_vit(settings['backbone'], backbone.settings, assumed)
        self._check_normalization(runner, settings['data_preprocessor'])
        # With `load_from` alone, a model goes on to learn other classes.
        if runner._resume or runner._train_loop is None:
            self.trained_classes = checkpoint['meta'].get('dataset_meta', {}).get('classes')

    def before_train(self, runner: Runner) -> None:
        backbone = model_of(runner).backbone
        if pretrained_with := getattr(backbone, 'normalization', None):
            self._check_normalization(runner, pretrained_with)
        elif getattr(backbone, 'origin', '') and not backbone.from_scratch:
            runner.logger.warning(
                'The checkpoint does not record its normalisation. This run uses '
                f'{normalization_of(model_of(runner).data_preprocessor)}.'
            )
        _check_batch_size(runner)
        self._check_labels(runner, runner.train_dataloader.dataset)
        if runner.val_loop is not None:
            self._check_labels(runner, runner.val_dataloader.dataset)

    def before_test(self, runner: Runner) -> None:
        self._check_labels(runner, runner.test_dataloader.dataset)

    def _check_normalization(self, runner: Runner, saved: dict[str, Any]) -> None:
        saved = {'order': 'RGB', **saved}
        used = normalization_of(model_of(runner).data_preprocessor)
        if used['order'] == saved['order'] and all(
            np.allclose(used[key], saved[key], rtol=1e-4, atol=2e-3) for key in ('mean', 'std')
        ):
            return
        problem = f'The run normalises its input with {used}, but the checkpoint with {saved}.'
        if self.same_normalization:
            raise UsageError(
                f'{problem} Set model.data_preprocessor to match, or if this is meant, '
                f'default_hooks.checks.same_normalization=False.'
            )
        runner.logger.warning(problem)

    def _check_labels(self, runner: Runner, dataset: Any) -> None:
        model, classes = model_of(runner), list(dataset.metainfo.get('classes') or [])
        needs_masks = isinstance(dataset, HPMCocoFolder) and getattr(model, 'with_mask', False)
        if needs_masks and dataset.num_masks < dataset.num_objects:
            raise UsageError(
                f'Only {dataset.num_masks} of the {dataset.num_objects} {dataset.split} objects '
                f'have a mask. For such data, `hpm finetune detect` trains on boxes alone.'
            )
        if not classes:
            return
        self.trained_classes = list(self.trained_classes or classes)
        if classes != self.trained_classes:
            raise UsageError(
                f"The data's classes ({some_of(classes, 4)}) are not those of training, or not in "
                f'their order ({some_of(self.trained_classes, 4)}). Give the dataset those '
                f'`classes`.'
            )
        for name, head in model.named_modules():
            if name not in HEADS or getattr(head, 'num_classes', len(classes)) == len(classes):
                continue
            # A classifier may have outputs to spare, as for a sample of ImageNet.
            if name != 'head' or head.num_classes < len(classes):
                raise UsageError(
                    f'The data has {len(classes)} classes, but model.{name}.num_classes is '
                    f'{head.num_classes}. `hpm finetune` sets that from the data.'
                )


def _check_batch_size(runner: Runner) -> None:
    model = model_of(runner)
    for name, module in model.named_modules():
        is_global = isinstance(module, SyncBatchNorm)
        sees_one_value = isinstance(module, BatchNorm1d) or (
            'psp_modules' in name and isinstance(module, _BatchNorm)
        )
        batch = batch_size_of(runner) * (runner.world_size if is_global else 1)
        if sees_one_value and batch == 1:
            raise UsageError(
                "The head's BatchNorm cannot train on one image at a time, with or without "
                'accumulation. Use a batch size of 2 or more for each process. To save memory, '
                'use a smaller image size, or for UperNet, model.backbone.with_cp=True.'
            )
