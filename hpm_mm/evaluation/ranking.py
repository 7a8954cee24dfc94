"""How alike two rankings are. B batch, M values."""

import torch
import torch.nn.functional as F
from torch import Tensor


def spearman(first: Tensor, second: Tensor) -> Tensor:
    """Each row's rank correlation: (B, M) twice -> (B). It is 0 where a row is constant."""
    return F.cosine_similarity(_centred_ranks(first), _centred_ranks(second), dim=1)


def _centred_ranks(values: Tensor) -> Tensor:
    """Equal values share their mean rank."""
    values = values.contiguous()
    ordered = values.sort(dim=1).values
    doubled = sum(torch.searchsorted(ordered, values, right=right) for right in (False, True))
    return torch.as_tensor(doubled - values.shape[1], dtype=torch.float32)
