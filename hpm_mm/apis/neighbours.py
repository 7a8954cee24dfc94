"""`hpm knn`: how well a checkpoint's features classify, with no training."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.device import get_device
from mmengine.dist import all_gather_object, get_dist_info
from rich.console import Console
from rich.progress import track
from torch import Tensor, distributed
from torch.utils.data import DataLoader, Dataset

from hpm_mm.apis import fitting, front_door
from hpm_mm.apis.loading import load_encoder
from hpm_mm.apis.processes import leave_process_group, run_in_processes
from hpm_mm.apis.request import require_gpus
from hpm_mm.checkpoints import locate_checkpoint
from hpm_mm.checkpoints.download import sha256_of
from hpm_mm.checkpoints.public_names import short_name
from hpm_mm.datasets import HPMClassFolders, HPMLoadEvaluationCrop
from hpm_mm.datasets.images import UnreadableImageError
from hpm_mm.datasets.stand_ins import mostly_unreadable
from hpm_mm.engine.hooks.results import METRICS_NAME, write_metrics
from hpm_mm.errors import require_count
from hpm_mm.evaluation import count_correct
from hpm_mm.models import HPM

KNN_RECORD_NAME = 'knn.jsonl'  # tells `hpm publish` which weights scored what, on which data
KS, HEADLINE_K = (10, 20, 100, 200), 20
TOKENS_PER_BATCH = {'cpu': 4096, 'cuda': 32768}


def knn(
    checkpoint: str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    work_dir: str | os.PathLike[str] | None = None,
    gpus: int | None = None,
) -> dict[str, float]:
    """The top-1 accuracy in percent on `data`'s `val`, by the vote of neighbours in its `train`.

    It goes to `metrics.json` too. Under torchrun, the processes share the work.
    """
    data = front_door.real_path('DATA', data)
    work_dir = Path(work_dir or front_door.new_work_dir(f'{Path(data).name}-knn')).expanduser()
    if gpus is not None:
        require_count('--gpus', gpus)
        require_gpus(gpus)
    if gpus and gpus > 1:
        paths = [front_door.source_of(checkpoint), data]
        run_in_processes(gpus, 'knn', *paths, f'--work-dir={work_dir}')
        return json.loads((work_dir / METRICS_NAME).read_bytes())

    joins_group = distributed.is_torchelastic_launched() and not distributed.is_initialized()
    if joins_group:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ['LOCAL_RANK']))
        distributed.init_process_group('nccl' if torch.cuda.is_available() else 'gloo')
    is_first = get_dist_info()[0] == 0
    sha256 = sha256_of(locate_checkpoint(checkpoint)) if is_first else None
    metrics = _accuracies(load_encoder(checkpoint).to(get_device()), data)
    if is_first:
        write_metrics(work_dir, metrics)
        with (work_dir / KNN_RECORD_NAME).open('a') as file:
            record = dict(sha256=sha256, data=short_name(Path(data)), metrics=metrics)
            print(json.dumps(record), file=file)
        for k in KS:
            print(f'k = {k:<8}{metrics[f"accuracy/top1_k{k}"]:.2f}% top-1')
        print(f'Metrics     {work_dir / METRICS_NAME}')
    if joins_group:
        leave_process_group()
    return metrics


def _accuracies(model: HPM, data: str) -> dict[str, float]:
    pipeline = [HPMLoadEvaluationCrop(model.backbone.img_size)]
    train = HPMClassFolders(data, 'train', pipeline=pipeline)
    val = HPMClassFolders(data, 'val', train.classes, pipeline=pipeline)
    parts = all_gather_object(_features(model, val))
    queries, labels = (torch.cat(part) for part in zip(*parts, strict=True))
    correct = count_correct(*_features(model, train), queries.to(get_device()), labels, KS)
    by_k = {f'accuracy/top1_k{k}': 100 * count / len(labels) for k, count in correct.items()}
    return {'accuracy/top1': by_k[f'accuracy/top1_k{HEADLINE_K}'], **by_k}


@torch.no_grad()
def _features(model: HPM, dataset: HPMClassFolders) -> tuple[Tensor, Tensor]:
    """This rank's class tokens, of length 1, and their labels. Each image counts once in all."""
    rank, world_size = get_dist_info()
    indices, on_gpu = range(rank, len(dataset), world_size), torch.cuda.is_available()
    tokens_per_batch = TOKENS_PER_BATCH['cuda' if on_gpu else 'cpu']
    loader = DataLoader(
        _Readable(dataset),
        batch_size=max(tokens_per_batch // model.backbone.pos_embed.shape[1], 1),
        sampler=indices,
        num_workers=fitting.choose_workers(world_size, on_gpu),
        collate_fn=list,
    )
    features = torch.empty(len(indices), model.backbone.embed_dims)
    labels: list[int] = []
    problems: list[str] = []
    console = Console(stderr=True)
    is_quiet = rank > 0 or not console.is_interactive
    for batch in track(loader, dataset.split, console=console, transient=True, disable=is_quiet):
        problems += [sample for sample in batch if isinstance(sample, str)]
        if samples := [sample for sample in batch if not isinstance(sample, str)]:
            bgr = torch.stack([torch.from_numpy(sample['img']) for sample in samples])
            images = model.data_preprocessor.normalize(bgr.flip(-1).permute(0, 3, 1, 2))
            tokens = F.normalize(model.extract_feat(images)[-1][:, 0])
            features[len(labels) : len(labels) + len(samples)] = tokens
            labels += [sample['gt_label'] for sample in samples]

    problems = [problem for part in all_gather_object(problems) for problem in part]
    if 2 * len(problems) > len(dataset):
        raise mostly_unreadable(dataset.data_root, problems[0])
    for problem in problems if rank == 0 else []:
        print(f'Skipped: {problem}', file=sys.stderr)
    return features[: len(labels)], torch.tensor(labels, dtype=torch.long)


class _Readable(Dataset[Any]):
    """An unreadable training image gives its problem: a stand-in would vote twice."""

    def __init__(self, dataset: HPMClassFolders) -> None:
        self.dataset = dataset

    def __getitem__(self, index: int) -> dict[str, Any] | str:
        try:
            return self.dataset.prepare_data(index)
        except UnreadableImageError as error:
            if self.dataset.split != 'train':
                raise
            return str(error)
