"""k-NN accuracy of a model's class token on class folders, with the work shared among ranks."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from mmengine.dist import all_gather_object
from torch import Tensor

from hpm_mm.engine.features import BankAndQueries, Split, features_of, unit_class_token
from hpm_mm.evaluation import count_correct
from hpm_mm.models import HPM

KS, HEADLINE_K, HEADLINE = (10, 20, 100, 200), 20, 'accuracy/top1'

Precision = Callable[[], AbstractContextManager[Any]]


def knn_accuracies(
    model: HPM,
    data: BankAndQueries,
    num_workers: int,
    precision: Precision = nullcontext,
    show_progress: bool = False,
) -> tuple[dict[str, float], list[str]]:
    """Top-1 in percent for each of `KS`, and why any images were skipped. Call on every rank."""

    def read(split: Split) -> tuple[Tensor, Tensor, list[str]]:
        return features_of(model, split, unit_class_token, num_workers, show_progress)

    with precision():
        *own_queries, skipped = read(data.queries)
        bank, bank_labels, more = read(data.bank)
    parts = all_gather_object(own_queries)
    queries, labels = (torch.cat(part) for part in zip(*parts, strict=True))
    device = model.backbone.pos_embed.device
    correct = count_correct(bank, bank_labels, queries.to(device), labels, KS)
    by_k = {f'{HEADLINE}_k{k}': 100 * count / len(labels) for k, count in correct.items()}
    return {HEADLINE: by_k[f'{HEADLINE}_k{HEADLINE_K}'], **by_k}, [*skipped, *more]
