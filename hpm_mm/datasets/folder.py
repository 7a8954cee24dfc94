"""A folder of unlabelled images as a pre-training dataset."""

import random
from typing import Any

from mmpretrain.registry import DATASETS
from torch.utils.data import Dataset

from hpm_mm.datasets.held_out import split_held_out
from hpm_mm.datasets.images import RandomCrop, Size
from hpm_mm.datasets.listing import PackedPaths
from hpm_mm.datasets.sampler import seed_of
from hpm_mm.datasets.stand_ins import read_or_stand_in


@DATASETS.register_module()
class HPMImageFolder(Dataset[dict[str, Any]]):
    """Random crops of every image under `data_root`, as uint8 RGB.

    Another image stands in for an unreadable file, and the sample's `skipped` says why.

    Args:
        img_size: (height, width). `HPMTrainLoop` fills in the model's.
        held_out_dir: Images that the run is scored on, and does not train on.
        num_held_out: Without that folder, this many of `data_root` are set aside. Without either,
            a `data_root` called `train` uses the `val` beside it.
    """

    def __init__(
        self,
        data_root: str,
        img_size: Size = (224, 224),
        crop_area: tuple[float, float] = (0.2, 1.0),
        crop_ratio: tuple[float, float] = (3 / 4, 4 / 3),
        flip_prob: float = 0.5,
        held_out_dir: str | None = None,
        num_held_out: int = 0,
    ) -> None:
        self.data_root = data_root
        splits = split_held_out(data_root, num_held_out, held_out_dir)
        self.paths, self.held_out = map(PackedPaths, splits)
        self.crop = RandomCrop(img_size, crop_area, crop_ratio, flip_prob)
        self.metainfo: dict[str, Any] = {}  # mmengine warns about a dataset without

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = random.Random(seed_of(index))

        def read(index: int) -> dict[str, Any]:
            return dict(inputs=self.crop.read(self.paths[index], rng))

        return read_or_stand_in(read, index, len(self), rng, self.data_root)
