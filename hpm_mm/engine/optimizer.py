"""The optimiser: few parameter groups, a fused update, and the device's precision."""

from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmengine.utils import digit_version
from mmpretrain.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from torch import nn

from hpm_mm.engine.precision import resolve_precision, wrapper_config
from hpm_mm.errors import UsageError


def parameter_groups(model: nn.Module) -> list[dict[str, Any]]:
    """Trainable weights, then the biases and norms, which get no weight decay."""
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return [
        dict(params=[parameter for parameter in trainable if parameter.ndim > 1]),
        dict(params=[parameter for parameter in trainable if parameter.ndim <= 1], weight_decay=0),
    ]


def has_fused_adamw(device: torch.device) -> bool:
    if device.type == 'cpu':
        return digit_version(torch.__version__) >= digit_version('2.4.0')
    return device.type == 'cuda'


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class HPMOptimWrapperConstructor:
    """Takes mmengine's `optim_wrapper` config, with `precision` in place of `type`.

    mmengine's constructor makes one group for each tensor, which undoes a fused update.
    """

    def __init__(
        self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: dict[str, Any] | None = None
    ) -> None:
        if paramwise_cfg:
            raise UsageError(
                "paramwise_cfg needs mmengine's constructor: replace optim_wrapper as a whole, "
                'with _delete_=True.'
            )
        self.config = optim_wrapper_cfg

    def __call__(self, model: nn.Module) -> OptimWrapper:
        config = dict(self.config)
        device = next(model.parameters()).device

        optimizer_config = dict(config.pop('optimizer'), params=parameter_groups(model))
        if optimizer_config['type'] == 'AdamW' and has_fused_adamw(device):
            optimizer_config.setdefault('fused', True)

        precision = resolve_precision(config.pop('precision', 'auto'), device)
        if 'type' not in config:
            config.update(wrapper_config(precision))
        return OPTIM_WRAPPERS.build(dict(config, optimizer=OPTIMIZERS.build(optimizer_config)))
