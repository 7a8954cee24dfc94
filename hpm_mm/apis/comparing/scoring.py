"""Two scores for an encoder, from one pass over the labelled images."""

import warnings

import torch
import torch.nn.functional as F
from mmengine.device import get_device

from hpm_mm.apis import fitting
from hpm_mm.engine.allocator import reusing_memory
from hpm_mm.engine.features import BankAndQueries, features_of, patch_mean
from hpm_mm.engine.knn import HEADLINE_K
from hpm_mm.engine.precision import autocast, resolve_precision
from hpm_mm.errors import DataWarning
from hpm_mm.evaluation import count_correct, linear_predictions
from hpm_mm.models import HPM


@reusing_memory()
def score_encoder(model: HPM, data: BankAndQueries, precision: str) -> dict[str, float]:
    """Top-1 in percent on the mean of the patch tokens: by k-NN, and by a linear probe."""
    device = torch.device(get_device())
    workers = fitting.choose_workers(1, device.type == 'cuda')
    model = model.to(device).eval()
    with autocast(resolve_precision(precision, device), device):
        bank, bank_labels, skipped = features_of(model, data.bank, patch_mean, workers, True)
        queries, labels, more = features_of(model, data.queries, patch_mean, workers, True)
    for problem in (*skipped, *more):
        warnings.warn(f'Not scored: {problem}', DataWarning, stacklevel=1)

    bank, bank_labels, queries = bank.to(device), bank_labels.to(device), queries.to(device)
    by_k = count_correct(F.normalize(bank), bank_labels, F.normalize(queries), labels, [HEADLINE_K])
    by_probe = (linear_predictions(bank, bank_labels, queries).cpu() == labels).sum().item()
    return dict(knn=100 * by_k[HEADLINE_K] / len(labels), probe=100 * by_probe / len(labels))
