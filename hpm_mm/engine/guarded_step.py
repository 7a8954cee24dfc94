"""An optimiser step that takes the gradients' norm once: to skip the step, to clip, and to log."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor


class GuardedStep:
    """Sits on an optimiser wrapper of any class, since a config may name any of mmengine's."""

    def __init__(self, wrapper: Any, model: Any) -> None:
        self.wrapper, self.model = wrapper, model
        self.was_finite: bool | None = None  # set by each step
        self.scales_loss = hasattr(wrapper, 'loss_scaler')
        clipping = getattr(wrapper, 'clip_grad_kwargs', None) or {}
        self.clips = clipping.keys() == {'max_norm'} and not self.scales_loss
        self.logged: dict[str, Tensor] = {}
        model.parse_losses = partial(self._parse_losses, model.parse_losses)
        wrapper.backward = partial(_backward, wrapper.backward)
        wrapper.step = partial(self._step, wrapper.step)

    def remove(self) -> None:
        del self.wrapper.backward, self.wrapper.step, self.model.parse_losses

    def _parse_losses(self, parse: Callable[..., Any], losses: dict[str, Any]) -> Any:
        loss, self.logged = parse(losses)
        return loss, self.logged

    def _step(self, step: Callable[..., None], **kwargs: Any) -> None:
        groups = self.wrapper.optimizer.param_groups
        gradients = [w.grad for group in groups for w in group['params'] if w.grad is not None]
        norm = _fetch(torch.stack(torch._foreach_norm(gradients)).norm(), self.logged)
        self.was_finite = math.isfinite(norm)
        if self.clips:
            self.wrapper.clip_func = partial(_clip, gradients, norm)
        if self.was_finite or self.scales_loss:  # a scaler must see the step that it skips
            step(**kwargs)
        if self.clips:  # or the gradients would stay in memory
            self.wrapper.clip_func = torch.nn.utils.clip_grad_norm_


def _backward(backward: Callable[..., None], loss: Tensor, **kwargs: Any) -> None:
    # Times 1, or times NaN: so a bad loss shows in the gradients, which all ranks share.
    backward(loss * (1 + 0 * loss.detach()), **kwargs)


def _fetch(norm: Tensor, logged: dict[str, Tensor]) -> float:
    """The step's one wait for a GPU. The figures for the log come along, and so cause no other."""
    figures = [value.detach().to(norm).reshape(()) for value in logged.values()]
    norm, *figures = torch.stack([norm, *figures]).cpu()
    logged.update(zip(list(logged), figures, strict=True))
    return norm.item()


def _clip(gradients: list[Tensor], norm: float, weights: object, max_norm: float) -> float:
    """In place of `clip_grad_norm_`, which would take the norm again and always multiply."""
    if norm > max_norm:
        torch._foreach_mul_(gradients, max_norm / norm)
    return norm
