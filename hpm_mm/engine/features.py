"""A model's pooled features of class folders, with the work shared among ranks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.dist import all_gather_object, get_dist_info
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from hpm_mm.datasets import HPMClassFolders, HPMLoadEvaluationCrop
from hpm_mm.datasets.images import Size, UnreadableImageError
from hpm_mm.datasets.stand_ins import mostly_unreadable
from hpm_mm.engine.signals import shield_worker
from hpm_mm.models import HPM

TOKENS_PER_BATCH = 4096
GPU_TOKENS_PER_BATCH = 32768
QUERY_SHARE = 0.2


class Split(Dataset[Any]):
    """An unreadable image gives its problem: a stand-in would count twice."""

    def __init__(self, dataset: HPMClassFolders, limit: int) -> None:
        self.dataset = dataset
        self.indices = np.sort(np.random.default_rng(0).permutation(len(dataset))[:limit])

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> dict[str, Any] | str:
        try:
            return self.dataset.prepare_data(int(self.indices[index]))
        except UnreadableImageError as error:
            return str(error)


class BankAndQueries:
    """The bank from `train` and the queries from `val`: all, or a fixed sample of `max_images`."""

    def __init__(self, data_root: str, img_size: Size, max_images: int | None = None) -> None:
        pipeline = [HPMLoadEvaluationCrop(img_size)]
        train = HPMClassFolders(data_root, 'train', pipeline=pipeline)
        val = HPMClassFolders(data_root, 'val', train.classes, pipeline=pipeline)
        total = max(max_images or len(train) + len(val), 2)
        self.queries = Split(val, max(round(QUERY_SHARE * total), total - len(train), 1))
        self.bank = Split(train, total - len(self.queries))


def unit_class_token(tokens: Tensor) -> Tensor:
    return F.normalize(tokens[:, 0].float())


def patch_mean(tokens: Tensor) -> Tensor:
    return tokens[:, 1:].float().mean(dim=1)


@torch.no_grad()
def features_of(
    model: HPM,
    split: Split,
    pool: Callable[[Tensor], Tensor],
    num_workers: int,
    show_progress: bool,
) -> tuple[Tensor, Tensor, list[str]]:
    """This rank's pooled tokens and their labels; and all ranks' problems."""
    rank, world_size = get_dist_info()
    indices, table = range(rank, len(split), world_size), model.backbone.pos_embed
    tokens_per_batch = GPU_TOKENS_PER_BATCH if table.is_cuda else TOKENS_PER_BATCH
    loader = DataLoader(
        split,
        batch_size=max(tokens_per_batch // table.shape[1], 1),
        sampler=indices,
        num_workers=num_workers,
        collate_fn=list,
        worker_init_fn=shield_worker,
        generator=torch.Generator(),  # or it would draw from the one that training uses
    )
    features = torch.empty(len(indices), model.backbone.embed_dims)
    labels: list[int] = []
    problems: list[str] = []
    console, name = Console(stderr=True), split.dataset.split
    is_quiet = rank > 0 or not (show_progress and console.is_interactive)
    for batch in track(loader, name, console=console, transient=True, disable=is_quiet):
        problems += [sample for sample in batch if isinstance(sample, str)]
        if samples := [sample for sample in batch if not isinstance(sample, str)]:
            bgr = torch.stack([torch.from_numpy(sample['img']) for sample in samples])
            images = model.data_preprocessor.normalize(bgr.flip(-1).permute(0, 3, 1, 2))
            tokens = model.extract_feat(images)[-1]
            features[len(labels) : len(labels) + len(samples)] = pool(tokens)
            labels += [sample['gt_label'] for sample in samples]

    problems = [problem for part in all_gather_object(problems) for problem in part]
    if 2 * len(problems) > len(split):
        raise mostly_unreadable(split.dataset.data_root, problems[0])
    return features[: len(labels)], torch.tensor(labels, dtype=torch.long), problems
