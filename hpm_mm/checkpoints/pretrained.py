"""mmengine's `init_cfg=dict(type='Pretrained', ...)`, but safe, and never silent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from hpm_mm.checkpoints import native
from hpm_mm.checkpoints.reading import load_weights, locate_checkpoint, read_file
from hpm_mm.errors import UsageError

INIT_KEYS = {'type', 'checkpoint', 'prefix', 'map_location'}


@dataclass
class Pretrained:
    """The part of a file that an `init_cfg` names."""

    path: Path
    weights: dict[str, Tensor]
    settings: native.Settings  # empty for a file that records none


def read_pretrained(init_cfg: dict[str, Any], part: str = '') -> Pretrained:
    """`part` is the prefix to use if `init_cfg` gives none and the file has it."""
    if not isinstance(init_cfg, dict) or init_cfg.get('type') != 'Pretrained':
        raise UsageError(f"init_cfg must be dict(type='Pretrained', ...), not {init_cfg!r}.")
    for key in init_cfg.keys() - INIT_KEYS:
        raise UsageError(f'init_cfg takes a checkpoint and a prefix, but no {key}.')
    path = locate_checkpoint(init_cfg.get('checkpoint') or '')
    checkpoint, settings = read_file(path), {}
    if native.is_native(checkpoint):
        native.require_pretraining(checkpoint, path)
        settings = native.settings_of(checkpoint)

    weights = checkpoint.get('state_dict', checkpoint)
    prefix = init_cfg.get('prefix')
    if not prefix and any(key.startswith(f'{part}.') for key in weights):
        prefix = part
    if prefix:
        prefix = prefix.removesuffix('.') + '.'
        parts = ', '.join(sorted({key.partition('.')[0] for key in weights}))
        weights = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
        if not weights:
            raise UsageError(
                f'The checkpoint does not fit the model: every tensor is missing, as no name in '
                f'{path} has the prefix {prefix!r}. Its names start with {parts}.'
            )
    return Pretrained(path, weights, settings)


def load_pretrained(module: nn.Module, init_cfg: dict[str, Any], part: str = '') -> None:
    """An error unless every tensor of `module` arrives."""
    load_weights(module, read_pretrained(init_cfg, part).weights)
