"""The optimiser: few parameter groups, a fused update, and the device's precision."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from mmengine.utils import digit_version

from hpm_mm.engine.precision import resolve_precision, wrapper_config
from hpm_mm.errors import UsageError

GROUPING_KEYS = ('layer_decay', 'no_decay', 'decay_vectors', 'new_lr_mult')


def parameter_groups(
    model: Any,
    lr: float,
    layer_decay: float = 1.0,
    no_decay: Sequence[str] = (),
    decay_vectors: bool = False,
    new_lr_mult: float = 1.0,
) -> list[dict[str, Any]]:
    """A group for each rate, with weight decay and without. The rate `lr` comes first.

    Args:
        layer_decay: Each block of the backbone learns at this share of the next one's rate.
        no_decay: Patterns, such as 'backbone.*_token', of parameters without weight decay.
        decay_vectors: Whether the other biases and norms get weight decay.
        new_lr_mult: The part that `model.warm_start` calls new learns this many times as fast.
    """
    if new_lr_mult <= 0:
        raise UsageError(f'new_lr_mult must be above 0, not {new_lr_mult}.')
    new_part = getattr(getattr(model, 'warm_start', None), 'new', None)
    if not 0 < layer_decay <= 1:
        raise UsageError(f'layer_decay must be above 0 and at most 1, not {layer_decay}.')
    if isinstance(no_decay, str):
        raise UsageError(f'no_decay must be a list of patterns, such as [{no_decay!r}].')
    members = defaultdict(list)
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        layers_above = 0
        if layer_decay < 1:
            depth, num_depths = model.backbone.get_layer_depth(name, 'backbone.')
            layers_above = num_depths - 1 - depth
        is_exempt = any(fnmatchcase(name, pattern) for pattern in no_decay) or (
            parameter.ndim <= 1 and not decay_vectors
        )
        is_new = new_part is not None and name.startswith(f'{new_part}.')
        members[is_new, layers_above, is_exempt].append(parameter)
    return [
        dict(params=parameters, lr=lr * layer_decay**layers_above * (new_lr_mult if is_new else 1))
        | (dict(weight_decay=0) if is_exempt else {})
        for (is_new, layers_above, is_exempt), parameters in sorted(members.items())
    ]


def has_fused_adamw(device: torch.device) -> bool:
    if device.type == 'cpu':
        return digit_version(torch.__version__) >= digit_version('2.4.0')
    return device.type == 'cuda'


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class HPMOptimWrapperConstructor:
    """Takes mmengine's `optim_wrapper` config, with `precision` in place of `type`.

    `GROUPING_KEYS` take the place of `paramwise_cfg`, with which mmengine's constructor makes one
    group for each tensor, and so undoes a fused update.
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

    def __call__(self, model: Any) -> OptimWrapper:
        config, model = dict(self.config), model.module if is_model_wrapper(model) else model
        device = next(model.parameters()).device

        optimizer_config = dict(config.pop('optimizer'))
        grouping = {key: config.pop(key) for key in GROUPING_KEYS if key in config}
        optimizer_config['params'] = parameter_groups(model, optimizer_config['lr'], **grouping)
        if optimizer_config['type'] == 'AdamW' and has_fused_adamw(device):
            optimizer_config.setdefault('fused', True)

        precision = resolve_precision(config.pop('precision', 'auto'), device)
        if 'type' not in config:
            config.update(wrapper_config(precision))
        return OPTIM_WRAPPERS.build(dict(config, optimizer=OPTIMIZERS.build(optimizer_config)))
