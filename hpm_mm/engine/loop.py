"""mmengine's training loop, with data that follows the model and seeds that follow the step."""

from typing import Any

import numpy as np
import torch
from mmengine.model import is_model_wrapper
from mmengine.runner import EpochBasedTrainLoop, Runner
from mmpretrain.registry import LOOPS
from torch.utils.data import DataLoader

from hpm_mm.errors import UsageError, require_count
from hpm_mm.models import HPM


def model_of(runner: Runner) -> HPM:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


@LOOPS.register_module()
class HPMTrainLoop(EpochBasedTrainLoop):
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

    def run_iter(self, idx: int, data_batch: dict[str, Any]) -> None:
        img_size = model_of(self.runner).backbone.img_size
        if (crop_size := tuple(data_batch['inputs'].shape[-2:])) != img_size:
            raise UsageError(
                f'The loader gives {crop_size} images, but model.backbone.img_size is {img_size}.'
            )
        # Masks differ between ranks, and a resumed run draws those of an unbroken one.
        position = np.random.SeedSequence([self.runner.seed, self.runner.rank, self.iter])
        torch.manual_seed(position.generate_state(1).item())
        super().run_iter(idx, data_batch)


def _complete_loader(loader: dict[str, Any], runner: Runner) -> dict[str, Any]:
    """Fill in what the config states elsewhere, and drop options that cannot apply."""
    loader = dict(loader)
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
    if not loader.get('num_workers'):
        loader['persistent_workers'] = False
    if not torch.cuda.is_available():
        loader['pin_memory'] = False
    return loader


def _has_type(config: object, name: str) -> bool:
    return isinstance(config, dict) and config.get('type') == name
