"""Our checkpoint format: mmengine's layout, with tensors and plain values only.

`meta['hpm_mm']` holds `format_version`, and under `model` the arguments of each part of the
model, the input normalisation among them. A fine-tuned model's file has the model's kind under
`downstream`, and of the parts only the backbone and the normalisation.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpm_mm.errors import UsageError
from hpm_mm.version import __version__

FORMAT_VERSION = 1

Checkpoint = dict[str, Any]
Settings = dict[str, dict[str, Any]]

_LEAF_TYPES = (type(None), bool, int, float, str, Tensor)


def header(settings: Settings, **more: str) -> dict[str, Any]:
    """The entries that we add to a checkpoint's `meta`."""
    ours = dict(format_version=FORMAT_VERSION, version=__version__, model=settings)
    return {'hpm_mm': {**ours, **more}}


def is_native(checkpoint: Checkpoint) -> bool:
    return isinstance(meta := checkpoint.get('meta'), dict) and 'hpm_mm' in meta


def settings_of(checkpoint: Checkpoint) -> Settings:
    ours = checkpoint['meta']['hpm_mm']
    if ours['format_version'] > FORMAT_VERSION:
        raise UsageError(
            f'The checkpoint has format version {ours["format_version"]}, and hpm_mm '
            f'{__version__} reads up to {FORMAT_VERSION}. Upgrade hpm_mm.'
        )
    return ours['model']


def downstream_kind(checkpoint: Checkpoint) -> str | None:
    return checkpoint['meta']['hpm_mm'].get('downstream')


def require_pretraining(checkpoint: Checkpoint, source: object) -> None:
    if kind := downstream_kind(checkpoint):
        raise UsageError(
            f'{source} holds a fine-tuned {kind}, and a pre-training checkpoint is needed here. '
            f'`hpm test CONFIG CHECKPOINT` evaluates a fine-tuned one.'
        )


def plain(value: Any) -> Any:
    """A copy that `weights_only=True` loads: builtin containers, with other objects left out."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if _has_plain_form(item)}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value


def _has_plain_form(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_has_plain_form, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in 'biuf'
    return isinstance(value, (*_LEAF_TYPES, np.number, np.bool_, Mapping))
