"""A folder of unlabelled images as a pre-training dataset."""

import random
from typing import Any

from mmpretrain.registry import DATASETS
from torch.utils.data import Dataset

from hpm_mm.datasets.images import RandomCrop, Size, UnreadableImageError
from hpm_mm.datasets.listing import PackedPaths, list_images
from hpm_mm.datasets.sampler import Draw
from hpm_mm.errors import UsageError

MAX_BAD_IN_A_ROW = 50
PROBLEM_SEPARATOR = '\0'  # the one character that no path holds


@DATASETS.register_module()
class HPMImageFolder(Dataset[dict[str, Any]]):
    """Random crops of every image under `data_root`, as uint8 RGB.

    Another image stands in for an unreadable file, and the sample's `skipped` says why.

    Args:
        img_size: (height, width). `HPMTrainLoop` fills in the model's.
    """

    def __init__(
        self,
        data_root: str,
        img_size: Size = (224, 224),
        crop_area: tuple[float, float] = (0.2, 1.0),
        crop_ratio: tuple[float, float] = (3 / 4, 4 / 3),
        flip_prob: float = 0.5,
    ) -> None:
        self.data_root = data_root
        self.paths = PackedPaths(list_images(data_root))
        self.crop = RandomCrop(img_size, crop_area, crop_ratio, flip_prob)
        self.metainfo: dict[str, Any] = {}  # mmengine warns about a dataset without

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = random.Random(index.seed if isinstance(index, Draw) else random.getrandbits(63))
        problems: list[str] = []
        while len(problems) < MAX_BAD_IN_A_ROW:
            try:
                pixels = self.crop.read(self.paths[index], rng)
            except UnreadableImageError as error:
                problems.append(str(error))
                index = rng.randrange(len(self))
            else:
                return dict(inputs=pixels, skipped=PROBLEM_SEPARATOR.join(problems))
        raise self.mostly_unreadable(problems[0])

    def mostly_unreadable(self, example: str) -> UsageError:
        return UsageError(f'Most files in {self.data_root} are unreadable. For one, {example}')
