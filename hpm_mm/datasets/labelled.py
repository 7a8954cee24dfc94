"""What the labelled datasets share."""

import os
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, get_dist_info

from hpm_mm.datasets.images import Size, UnreadableImageError, read_image, read_size
from hpm_mm.datasets.layout import SPLIT_WORDS, Layout
from hpm_mm.datasets.sampler import seed_of
from hpm_mm.datasets.stand_ins import mostly_unreadable, read_or_stand_in
from hpm_mm.errors import UsageError

Record = dict[str, Any]

MAX_DECODERS = 8
NUM_SIZES_READ = 32


class LabelledDataset(BaseDataset):
    """One split of a folder. In training, another image stands in for an unreadable one.

    Args:
        split: 'train', 'val' or 'test'.
        classes: Their names, in the order of the model's outputs. By default, the data's.
        kwargs: Those of mmengine's `BaseDataset`, such as `pipeline` and `indices`.
    """

    LAYOUT: str

    def __init__(
        self, data_root: str, split: str, classes: Sequence[str] | None = None, **kwargs: Any
    ) -> None:
        if split not in SPLIT_WORDS:
            raise UsageError(f'split must be one of {", ".join(SPLIT_WORDS)}, not {split!r}.')
        self.split, self.classes = split, list(map(str, classes or []))
        self.notes: list[str] = []  # how it read the data, for the user to check
        self.unreadable: list[str] = []  # why `drop_unreadable` left each image out
        super().__init__(data_root=os.path.expanduser(data_root), **kwargs)

    def read_records(self) -> list[Record]:
        """A pipeline's input for each image. Sets `classes`, if none were given."""
        raise NotImplementedError

    def load_data_list(self) -> list[Record]:
        self.layout = Layout(Path(self.data_root), self.LAYOUT)
        records = self.read_records()
        self._metainfo['classes'] = self.classes
        return records

    @property
    def settings(self) -> dict[str, Any]:
        """What it found in the data, as arguments that give another split the same classes."""
        return dict(classes=self.classes)

    def __getitem__(self, index: int) -> Record:
        if self.split != 'train':
            return super().__getitem__(index)
        rng = random.Random(seed_of(index))
        # The toolboxes' transforms draw from the global generators.
        random.seed(rng.getrandbits(63))
        np.random.seed(rng.getrandbits(32))
        torch.default_generator.manual_seed(rng.getrandbits(63))
        return read_or_stand_in(super().__getitem__, index, len(self), rng, self.data_root)

    def some_sizes(self) -> list[Size]:
        """Those of a few images from all over the split."""
        sizes = []
        for index in range(0, len(self), len(self) // NUM_SIZES_READ + 1):
            with suppress(UnreadableImageError):  # the run names it
                sizes.append(read_size(self.get_data_info(index)['img_path']))
        return sizes

    def check_files(self) -> None:
        """From the files' headers, raise now the errors that a run would meet later."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._check_file, range(len(self))))

    def _check_file(self, index: int) -> None:
        record = self.get_data_info(index)
        with suppress(UnreadableImageError):  # the run names it, and goes on
            size = read_size(record['img_path'])
            if 'seg_map_path' in record:
                require_size(record, size, read_size(record['seg_map_path']))
            elif 'height' in record:
                require_size(record, size, (record['height'], record['width']))

    def drop_unreadable(self) -> None:
        """For evaluation, where a stand-in would count twice. Ranks share the work: call on all."""
        rank, world_size = get_dist_info()
        indices = range(rank, len(self), world_size)
        with ThreadPoolExecutor(MAX_DECODERS) as pool:
            own = dict(zip(indices, pool.map(self._problem_of, indices), strict=True))
        parts = all_gather_object({index: problem for index, problem in own.items() if problem})
        problems = {index: problem for part in parts for index, problem in part.items()}
        self.unreadable += sorted(problems.values())
        if 2 * len(problems) > len(self):
            raise mostly_unreadable(
                f'the {self.split} split of {self.data_root}', self.unreadable[0]
            )
        if problems:
            self.get_subset_([index for index in range(len(self)) if index not in problems])

    def _problem_of(self, index: int) -> str | None:
        record = self.get_data_info(index)
        try:
            for key in record.keys() & {'img_path', 'seg_map_path'}:
                read_image(record[key], min_side=1)
        except UnreadableImageError as error:
            return str(error)
        return None


def require_size(record: Record, size: Size, labelled_size: Size) -> None:
    if size == labelled_size:
        return
    labels = f'label map {record["seg_map_path"]}' if 'seg_map_path' in record else 'annotation'
    cause = 'without the rotation' if size == labelled_size[::-1] else 'for another image or size'
    raise UsageError(
        f'{record["img_path"]} is {size[1]} wide and {size[0]} high after EXIF rotation, but its '
        f'{labels} is {labelled_size[1]} wide and {labelled_size[0]} high. The labels seem to '
        f'have been made {cause}, and would not line up.'
    )
