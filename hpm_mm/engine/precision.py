"""Mixed precision, chosen from the device at run time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch import nn

from hpm_mm.errors import UsageError

PRECISIONS = ('auto', 'bfloat16', 'float16', 'float32')


def resolve_precision(precision: str, device: torch.device) -> str:
    """'auto' is bfloat16 where the hardware has it, float16 on older GPUs, and else float32."""
    if precision not in PRECISIONS:
        raise UsageError(f'precision must be one of {", ".join(PRECISIONS)}, not {precision!r}.')
    if precision == 'float16' and device.type != 'cuda':
        raise UsageError("float16 training needs a GPU. Set optim_wrapper.precision='auto'.")
    if precision != 'auto':
        return precision
    if device.type == 'cuda':
        # torch.cuda.is_bf16_supported() also says yes to slow emulation.
        return 'bfloat16' if torch.cuda.get_device_capability(device)[0] >= 8 else 'float16'
    # Older PyTorch cannot tell.
    cpu_has_bfloat16 = getattr(torch.cpu, '_is_avx512_bf16_supported', lambda: False)
    return 'bfloat16' if device.type == 'cpu' and cpu_has_bfloat16() else 'float32'


def autocast(precision: str, device: torch.device) -> torch.autocast:
    """For a resolved precision."""
    is_mixed = precision != 'float32'
    dtype = getattr(torch, precision) if is_mixed else None
    # A pass uses each weight once, so a cache of their casts would only take memory.
    return torch.autocast(device.type, dtype, enabled=is_mixed, cache_enabled=False)


class BFloat16OptimWrapper(OptimWrapper):
    """Autocast on any device. bfloat16 needs no loss scaling, nor the host sync that it costs."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        device = self.optimizer.param_groups[0]['params'][0].device
        with super().optim_context(model), autocast('bfloat16', device):
            yield


def wrapper_config(precision: str) -> dict[str, Any]:
    """The optimiser wrapper for a resolved precision."""
    if precision == 'float16':
        return dict(type=AmpOptimWrapper, dtype='float16')
    return dict(type=BFloat16OptimWrapper if precision == 'bfloat16' else OptimWrapper)
