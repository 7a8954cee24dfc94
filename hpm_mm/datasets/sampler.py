"""The order of an epoch, and each sample's augmentation, as functions of seed and position."""

import itertools
import random
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
from mmengine.dist import get_dist_info, sync_random_seed
from mmengine.registry import DATA_SAMPLERS
from torch.utils.data import Sampler


class Draw(int):
    """A dataset index that carries a seed. Any other dataset sees a plain int."""

    seed: int

    def __new__(cls, index: int, seed: int = 0) -> 'Draw':
        draw = super().__new__(cls, index)
        draw.seed = seed
        return draw


def seed_of(index: int) -> int:
    return index.seed if isinstance(index, Draw) else random.getrandbits(63)


@DATA_SAMPLERS.register_module()
class HPMSampler(Sampler[int]):
    """Shuffles, and makes each epoch a whole number of optimiser steps.

    The remainder is dropped, and a dataset smaller than one step is repeated to fill it. So a
    step sees the same crops however it is split over ranks and accumulated batches.

    Args:
        step_size: Images per rank and optimiser step. Our training loops fill it in.
    """

    def __init__(self, dataset: Sized, step_size: int = 1, seed: int | None = None) -> None:
        self.rank, self.world_size = get_dist_info()
        self.seed = sync_random_seed() if seed is None else seed
        self.epoch = 0
        self.dataset = dataset  # mmdet's batch samplers read it
        self.num_images = len(dataset)
        self.num_samples = step_size * max(self.num_images // (step_size * self.world_size), 1)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng([self.seed, self.epoch])
        order = np.resize(rng.permutation(self.num_images), self.num_samples * self.world_size)
        seeds = rng.integers(2**63, size=len(order))
        for position in range(self.rank, len(order), self.world_size):
            yield Draw(int(order[position]), int(seeds[position]))


class SkippingOnce:
    """A batch sampler whose next epoch starts at batch number `count`. Later ones are whole."""

    def __init__(self, batches: Any, count: int) -> None:
        self.batches, self.count = batches, count

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__('batches'), name)

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[int]]:
        count, self.count = self.count, 0
        yield from itertools.islice(self.batches, count, None)
