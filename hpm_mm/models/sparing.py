"""A linear layer that keeps less for the backward pass."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MIN_WIDTH = 512  # a narrower model has memory to spare, and would feel the extra time
# The compiler chooses for itself what to keep. Old PyTorch cannot tell, and is never compiled.
is_compiling = getattr(torch.compiler, 'is_compiling', lambda: False)


def linear_after(step: nn.Module, linear: Any, tokens: Tensor) -> Tensor:
    """`linear(step(tokens))`, for a norm or an activation.

    A CPU keeps neither the step's result nor the cast weight, which it can redo in a moment.
    """
    is_wide = min(linear.weight.shape) >= MIN_WIDTH
    learns = linear.training and linear.weight.requires_grad
    if tokens.is_cpu and is_wide and learns and not is_compiling():
        return _Linear.apply(step(tokens), linear.weight, linear.bias, tokens, step)
    return linear(step(tokens))


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, stepped: Tensor, weight: Tensor, bias: Tensor, tokens: Tensor, step: nn.Module
    ) -> Tensor:
        context.save_for_backward(weight, tokens)  # the step keeps `tokens` in any case
        context.step = step
        return F.linear(stepped, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (weight, tokens), (gradient,) = context.saved_tensors, gradients
        rows, stepped = gradient.flatten(0, -2), context.step(tokens).flatten(0, -2)
        to_weight = rows.T @ stepped.to(rows.dtype)
        to_bias = rows.sum(dim=0) if context.needs_input_grad[2] else None
        return gradient @ weight.to(rows.dtype), to_weight, to_bias, None, None
