"""The loss predictor's two losses. Both take scores and true errors (B, M), in float32."""

import math

import torch.nn.functional as F
from torch import Tensor


def moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation along the last axis, as MAE and HPM standardise."""
    # A lone value has no unbiased variance.
    variance = values.var(dim=-1, keepdim=True, correction=min(1, values.shape[-1] - 1))
    return values.mean(dim=-1, keepdim=True), (variance + 1e-6).sqrt()


def standardize(values: Tensor) -> Tensor:
    mean, std = moments(values)
    return (values - mean) / std


def relative_loss(scores: Tensor, errors: Tensor) -> Tensor:
    """Logistic loss on which patch of each untied pair in an image is the harder."""
    # (i, j) and (j, i) cost the same, so the pairs with the harder patch first stand for all.
    harder = errors[:, :, None] > errors[:, None, :]
    pair_losses = F.softplus(scores[:, None, :] - scores[:, :, None])
    return (pair_losses * harder).sum() / harder.sum().clamp(min=1)


def absolute_loss(scores: Tensor, errors: Tensor) -> Tensor:
    """Squared distance from the errors, standardised within each image."""
    return F.mse_loss(scores, standardize(errors))


PREDICTION_LOSSES = {'relative': relative_loss, 'absolute': absolute_loss}
BLIND_LOSSES = {'relative': math.log(2), 'absolute': 1.0}  # of a predictor that always says 0
