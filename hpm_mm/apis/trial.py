"""A few trial steps before a run: they check its config, and measure its memory and speed."""

import copy
import time
import timeit
from itertools import cycle, islice
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DATASETS, FUNCTIONS, MODELS, DefaultScope
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from hpm_mm.compat.half_precision_boxes import keep_boxes_in_float32
from hpm_mm.datasets import Draw, HPMImageFolder
from hpm_mm.engine.allocator import reusing_memory
from hpm_mm.errors import config_mistakes

# A CPU gets no faster with more, and shares its memory with everything else.
CPU_ACTIVATION_BYTES = 3 * 2**30
GPU_MEMORY_SHARE = 0.7
BYTES_PER_PARAMETER = 20  # its gradient, Adam's two moments, DDP's bucket and 16-bit copies
NUM_IMAGES_READ = 8
TIMED_SECONDS = 0.5


class Trial:
    """A throwaway copy of a config's model, optimiser and dataset."""

    def __init__(self, cfg: Config, dataset: Any = None) -> None:
        """`dataset` is the config's labelled one, if already read, without its pipeline."""
        self.device = torch.device(get_device())
        loader = cfg.train_dataloader
        self.collate = FUNCTIONS.get(loader.get('collate_fn', {}).get('type', 'pseudo_collate'))
        with config_mistakes(), DefaultScope.overwrite_default_scope(cfg.default_scope):
            self.model = MODELS.build(cfg.model).to(self.device)
            self.optim_wrapper = build_optim_wrapper(self.model, cfg.optim_wrapper)
            if dataset is None:
                size = dict(img_size=self.model.backbone.img_size)
                dataset = DATASETS.build(loader.dataset, default_args=size)
            else:
                dataset.pipeline = Compose(loader.dataset.pipeline)
        self.model.progress = 1.0  # so that a teacher runs
        keep_boxes_in_float32(self.model)
        for module in self.model.modules():
            if isinstance(module, _BatchNorm):
                module.eval()  # so that it takes one image
        self.num_images = len(dataset)
        self.num_held_out = len(dataset.held_out) if isinstance(dataset, HPMImageFolder) else None

        def read(part: int) -> dict[str, Any]:
            return dataset[Draw(part * len(dataset) // NUM_IMAGES_READ, seed=part)]

        read(0)  # loads the decoders
        start = time.perf_counter()
        self.samples = [read(part) for part in range(NUM_IMAGES_READ)]
        self.read_seconds = (time.perf_counter() - start) / NUM_IMAGES_READ

    def steps_per_epoch(self, batch: int) -> int:
        return max(self.num_images // batch, 1)

    def largest_batch(self) -> int:
        """How many images' activations fit in the memory that the weights leave."""
        budget: float = CPU_ACTIVATION_BYTES
        if self.device.type == 'cuda':
            trained = sum(
                weight.numel() for weight in self.model.parameters() if weight.requires_grad
            )
            budget = GPU_MEMORY_SHARE * torch.cuda.mem_get_info()[0] - BYTES_PER_PARAMETER * trained
        return int(budget / max(self._kept_bytes(2) - self._kept_bytes(1), 1))

    @reusing_memory()  # as the run will
    def batch_seconds(self, batch_size: int, num_workers: int) -> float:
        """The time to load a batch and train on it."""
        loading, step = batch_size * self.read_seconds, self._step_seconds(batch_size)
        return max(step, loading / num_workers) if num_workers else step + loading

    def _step_seconds(self, batch_size: int) -> float:
        """Timed on ever larger batches, and once those get slow, extrapolated along a line."""
        size, seconds = 1, self._timed_step(1)
        while size < batch_size:
            larger = min(4 * size, batch_size)
            larger_seconds = max(self._timed_step(larger), seconds)
            if larger_seconds > TIMED_SECONDS:
                per_image = (larger_seconds - seconds) / (larger - size)
                return larger_seconds + per_image * (batch_size - larger)
            size, seconds = larger, larger_seconds
        return seconds

    def _batch(self, size: int) -> dict[str, Any]:
        # A step changes its labels in place.
        return self.collate([copy.deepcopy(sample) for sample in islice(cycle(self.samples), size)])

    def _timed_step(self, size: int) -> float:
        def step() -> None:
            self.model.train_step(self._batch(size), self.optim_wrapper)['loss'].item()

        # The first step of a size pays for its memory.
        return min(timeit.repeat(step, number=1, repeat=2))

    def _kept_bytes(self, size: int) -> int:
        """What a forward pass keeps for the backward pass."""
        storages = {}

        def keep(tensor: Tensor) -> None:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

        hooks = torch.autograd.graph.saved_tensors_hooks(keep, lambda packed: packed)
        with hooks, self.optim_wrapper.optim_context(self.model):
            self.model(**self.model.data_preprocessor(self._batch(size), True), mode='loss')
        return sum(storage.nbytes() for storage in storages.values())
