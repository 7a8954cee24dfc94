"""A linear probe on features that are already at hand. S samples, D width."""

import torch
import torch.nn.functional as F
from torch import Tensor

WEIGHT_DECAY = 1e-4
MAX_STEPS = 300


def linear_predictions(bank: Tensor, bank_labels: Tensor, queries: Tensor) -> Tensor:
    """The queries' classes, by a logistic regression on the standardised `bank` (S, D).

    The problem is convex and L-BFGS sees all of it, so there is no rate to tune and no seed.
    """
    mean, std = bank.mean(dim=0), bank.std(dim=0, correction=0).clamp(min=1e-6)
    bank, queries = (bank - mean) / std, (queries - mean) / std
    weight = bank.new_zeros(int(bank_labels.max()) + 1, bank.shape[1], requires_grad=True)
    bias = bank.new_zeros(len(weight), requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=MAX_STEPS, line_search_fn='strong_wolfe')

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(F.linear(bank, weight, bias), bank_labels)
        loss = loss + WEIGHT_DECAY / 2 * weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(objective)
    return F.linear(queries, weight, bias).argmax(dim=1)
