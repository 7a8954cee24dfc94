"""`hpm knn`: how well a checkpoint's features classify, with no training."""

import json
import os
import sys
from pathlib import Path

import torch
from mmengine.device import get_device
from mmengine.dist import get_dist_info
from torch import distributed

from hpm_mm.apis import fitting, front_door
from hpm_mm.apis.loading import load_encoder
from hpm_mm.apis.processes import leave_process_group, run_in_processes
from hpm_mm.apis.request import require_gpus
from hpm_mm.apis.work_dirs import given_back_if_unused, new_work_dir
from hpm_mm.checkpoints import locate_checkpoint
from hpm_mm.checkpoints.download import sha256_of
from hpm_mm.checkpoints.public_names import short_name
from hpm_mm.checkpoints.sources import Source
from hpm_mm.engine.allocator import reusing_memory
from hpm_mm.engine.features import BankAndQueries
from hpm_mm.engine.hooks.results import METRICS_NAME, write_metrics
from hpm_mm.engine.knn import KS, knn_accuracies
from hpm_mm.engine.signals import die_with_launcher
from hpm_mm.errors import require_count

KNN_RECORD_NAME = 'knn.jsonl'  # tells `hpm publish` which weights scored what, on which data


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
    if gpus is not None:
        require_count('--gpus', gpus)
        require_gpus(gpus)
    if not (gpus and gpus > 1):
        return _score(checkpoint, data, work_dir)
    with given_back_if_unused(folder := _work_dir(work_dir, data)):
        paths = [front_door.source_of(checkpoint), data]
        run_in_processes(gpus, 'knn', *paths, f'--work-dir={folder}')
    return json.loads((folder / METRICS_NAME).read_bytes())


def _work_dir(given: Source | None, data: str) -> Path:
    return Path(given or new_work_dir(f'{Path(data).name}-knn')).expanduser()


@reusing_memory()
def _score(checkpoint: Source, data: str, work_dir: Source | None) -> dict[str, float]:
    joins_group = distributed.is_torchelastic_launched() and not distributed.is_initialized()
    if joins_group:
        die_with_launcher()
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ['LOCAL_RANK']))
        distributed.init_process_group('nccl' if torch.cuda.is_available() else 'gloo')
    is_first = get_dist_info()[0] == 0
    sha256 = sha256_of(locate_checkpoint(checkpoint)) if is_first else None
    model = load_encoder(checkpoint).to(get_device())
    workers = fitting.choose_workers(get_dist_info()[1], torch.cuda.is_available())
    splits = BankAndQueries(data, model.backbone.img_size)
    metrics, skipped = knn_accuracies(model, splits, workers, show_progress=True)
    if is_first:
        for problem in skipped:
            print(f'Skipped: {problem}', file=sys.stderr)
        if skipped:
            print(f'Unreadable files skipped in all: {len(skipped)}.', file=sys.stderr)
        work_dir = _work_dir(work_dir, data)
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
