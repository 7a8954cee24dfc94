"""Weighted k-nearest-neighbour classification, in bounded memory and over any number of ranks.

Q queries, K neighbours, D width. Features have length 1.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.dist import all_gather
from torch import Tensor

TEMPERATURE = 0.07
QUERY_CHUNK, BANK_CHUNK = 1024, 65536  # their similarities take 256 MB


def count_correct(
    bank: Tensor, bank_labels: Tensor, queries: Tensor, labels: Tensor, ks: Sequence[int]
) -> dict[int, int]:
    """For each k, how many queries get their own label from the vote of their k nearest.

    Each rank gives its own part of the bank, which may be empty, and all the queries. The bank may
    be on another device than the queries: it goes there a chunk at a time.
    """
    correct = dict.fromkeys(ks, 0)
    for chunk, truth in zip(queries.split(QUERY_CHUNK), labels.split(QUERY_CHUNK), strict=True):
        similarities, classes = _nearest(chunk, bank, bank_labels, max(ks))
        similarities, classes = _best(all_gather(similarities), all_gather(classes), max(ks))
        weights = (similarities / TEMPERATURE).exp()
        votes = weights.new_zeros(len(chunk), int(classes.max()) + 1)
        for k in ks:
            votes.zero_().scatter_add_(1, classes[:, :k], weights[:, :k])
            correct[k] += int((votes.argmax(dim=1) == truth.to(votes.device)).sum())
    return correct


def _nearest(queries: Tensor, bank: Tensor, labels: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The similarities and labels (Q, K) of the nearest. Places left over have no vote."""
    similarities = F.pad(queries[:, :0], (0, k), value=-torch.inf)
    classes = torch.zeros_like(similarities, dtype=torch.long)
    for chunk, chunk_labels in zip(bank.split(BANK_CHUNK), labels.split(BANK_CHUNK), strict=True):
        values, places = (queries @ chunk.to(queries.device).T).topk(min(k, len(chunk)))
        found = chunk_labels.to(queries.device)[places]
        similarities, classes = _best([similarities, values], [classes, found], k)
    return similarities, classes


def _best(similarities: list[Tensor], classes: list[Tensor], k: int) -> tuple[Tensor, Tensor]:
    values, places = torch.cat(similarities, dim=1).topk(k)
    return values, torch.cat(classes, dim=1).gather(1, places)
