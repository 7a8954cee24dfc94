"""The fixed images on which a pre-training run is scored and drawn."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.runner import Runner
from torch import Tensor

from hpm_mm.datasets import Draw, HPMImageFolder, read_central_crop
from hpm_mm.datasets.images import Size, UnreadableImageError
from hpm_mm.datasets.listing import PackedPaths
from hpm_mm.datasets.stand_ins import MAX_BAD_IN_A_ROW, mostly_unreadable
from hpm_mm.engine.loop import model_of


class Watched(NamedTuple):
    pixels: Tensor  # RGB (B, C, height, width)
    is_held_out: bool


def watched_images(runner: Runner, count: int) -> Watched:
    """Up to `count`, the same at each call: held out if the dataset has any such."""
    model, dataset = model_of(runner), runner.train_dataloader.dataset
    if not isinstance(dataset, HPMImageFolder):
        pixels = torch.stack([_sample(dataset, index) for index in _order(len(dataset))[:count]])
        return Watched(pixels.flip(1) if model.data_preprocessor.to_rgb else pixels, False)

    problems: list[str] = []

    def first_readable(paths: PackedPaths) -> list[Tensor]:
        return list(islice(_readable(paths, model.backbone.img_size, problems), count))

    held_out = first_readable(dataset.held_out)
    if not (crops := held_out or first_readable(dataset.paths)):
        raise mostly_unreadable(dataset.data_root, problems[-1])
    runner.call_hook('after_files_skipped', problems=problems)
    return Watched(torch.stack(crops), bool(held_out))


def _order(length: int) -> list[int]:
    """Mixed, since a sorted list may start with many images of one kind."""
    return np.random.default_rng(0).permutation(length).tolist()


def _readable(paths: PackedPaths, size: Size, problems: list[str]) -> Iterator[Tensor]:
    """Central crops. Why each other file was passed over goes into `problems`."""
    bad_in_a_row = 0
    for index in _order(len(paths)):
        try:
            yield read_central_crop(paths[index], size)
            bad_in_a_row = 0
        except UnreadableImageError as error:
            problems.append(str(error))
            if (bad_in_a_row := bad_in_a_row + 1) == MAX_BAD_IN_A_ROW:
                return


def _sample(dataset: Any, index: int) -> Tensor:
    """Another dataset's crop, which may come from the global generators. They stay as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(index)
        np.random.seed(index)
        torch.default_generator.manual_seed(index)
        pixels = dataset[Draw(index, seed=index)]['inputs']
    random.setstate(python_state)
    np.random.set_state(numpy_state)
    return pixels
