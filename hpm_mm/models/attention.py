"""Attention, by the fastest route for the device.

B batch, H heads, Q queries, K keys, d and e head widths.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hpm_mm.models.sparing import is_compiling

KERNEL_ALIGNMENT = 8  # the fused GPU kernels take head widths that are multiples of this
MAX_KEPT_LOGITS = 2**17  # of an image: so few are quicker to keep than to compute again
LOGITS_AT_ONCE = 2**19  # what a core's cache holds


def attend(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None) -> Tensor:
    """(B, H, Q, d), (B, H, K, d) and (B, H, K, e) -> (B, Q, H e), where e is at most d."""
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    # There, the fused kernel's backward pass takes over twice as long as plain products.
    route = _by_products if query.is_cpu and query.dtype == torch.bfloat16 else _fused
    return route(query, key, value, scale).transpose(1, 2).flatten(2)


def _fused(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    width = value.shape[-1]
    if width == query.shape[-1]:
        return F.scaled_dot_product_attention(query, key, value, scale=scale)
    # Only equal widths select the fused kernels.
    padded = query.shape[-1] + -query.shape[-1] % KERNEL_ALIGNMENT
    query, key, value = (F.pad(part, (0, padded - part.shape[-1])) for part in (query, key, value))
    return _fused(query, key, value, scale)[..., :width]


def _by_products(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    if is_compiling() or query.shape[1] * query.shape[2] * key.shape[2] <= MAX_KEPT_LOGITS:
        return (query * scale @ key.mT).softmax(dim=-1) @ value
    heads = (part.flatten(0, 1) for part in (query * scale, key, value))
    return _FewHeadsAtOnce.apply(*heads).unflatten(0, query.shape[:2])


class _FewHeadsAtOnce(torch.autograd.Function):
    """On (B H, Q or K, ·). No attention matrix leaves the cache: each pass makes its own."""

    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        context.save_for_backward(query, key, value)
        mixed = value.new_empty(*query.shape[:2], value.shape[2])
        for few, weights, _ in _weights_by_few(query, key):
            torch.bmm(weights, value[few], out=mixed[few])
        return mixed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = context.saved_tensors
        to_mixed = gradients[0].contiguous()
        to_query, to_key, to_value = (part.new_empty(part.shape) for part in (query, key, value))
        for few, weights, spare in _weights_by_few(query, key):
            to_weights = torch.bmm(to_mixed[few], value[few].mT, out=spare)
            to_logits = torch._softmax_backward_data(
                to_weights, weights, -1, weights.dtype, grad_input=spare
            )
            torch.bmm(to_logits, key[few], out=to_query[few])
            torch.bmm(to_logits.mT, query[few], out=to_key[few])
            torch.bmm(weights.mT, to_mixed[few], out=to_value[few])
        return to_query, to_key, to_value


def _weights_by_few(query: Tensor, key: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Which heads, their attention weights, and spare room. The two rooms are reused."""
    shape = query.shape[1], key.shape[1]
    count = max(LOGITS_AT_ONCE // math.prod(shape), 1) * torch.get_num_threads()
    rooms = query.new_empty(2, min(count, len(query)), *shape)
    for start in range(0, len(query), count):
        few = slice(start, start + count)
        logits, weights = rooms[:, : len(query[few])]
        torch.bmm(query[few], key[few].mT, out=logits)
        yield few, torch.softmax(logits, -1, out=weights), logits
