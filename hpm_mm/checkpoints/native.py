"""Our checkpoint format: mmengine's layout, with tensors and plain values only.

`meta['hpm_mm']` holds `format_version`, and under `model` the arguments of each part of the
model, the input normalisation among them. A fine-tuned model's file has the model's kind under
`downstream`. It and the file of an encoder alone have, of the parts, only the backbone and the
normalisation. docs/reference/formats.md lists the optional entries.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpm_mm.errors import UsageError
from hpm_mm.version import __version__

FORMAT_VERSION = 1
EXPORT_KEY = 'hpm_mm_export'  # the encoder's settings, in a file of another project's layout

Checkpoint = dict[str, Any]
Settings = dict[str, dict[str, Any]]

_LEAF_TYPES = (type(None), bool, int, float, str, Tensor)


def header(settings: Settings, **more: object) -> dict[str, Any]:
    """The entries that we add to a checkpoint's `meta`."""
    ours = dict(format_version=FORMAT_VERSION, version=__version__, model=settings)
    return {'hpm_mm': {**ours, **more}}


def is_native(checkpoint: Checkpoint) -> bool:
    return isinstance(meta := checkpoint.get('meta'), dict) and 'hpm_mm' in meta


def require_whole(checkpoint: Checkpoint, source: object) -> None:
    ours = header_of(checkpoint)
    version = ours.get('format_version') if isinstance(ours, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(
            f'The checkpoint has format version {version}, and hpm_mm '
            f'{__version__} reads up to {FORMAT_VERSION}. Upgrade hpm_mm.'
        )
    parts = ours.get('model') if isinstance(version, int) else None
    has_settings = isinstance(parts, dict) and {'backbone', 'data_preprocessor'} <= parts.keys()
    if not (has_settings and isinstance(checkpoint.get('state_dict'), dict)):
        raise UsageError(f'{source} is damaged: it lacks its state_dict or its settings.')


def header_of(checkpoint: Checkpoint) -> dict[str, Any]:
    return checkpoint['meta']['hpm_mm']


def settings_of(checkpoint: Checkpoint) -> Settings:
    return header_of(checkpoint)['model']


def predictor_depth(settings: Settings) -> int:
    """The loss predictor's blocks: the reconstructor's, unless stated. Without a neck, 0."""
    neck: dict[str, int] = settings.get('neck', {})
    return neck.get('predictor_layers', neck.get('num_layers', 0))


def part_of(weights: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    """The tensors of the submodule `name`, under its own names for them."""
    prefix = f'{name}.'
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def encoder_alone(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: value for key, value in weights.items() if key.startswith('backbone.')}


def with_teacher_as_student(checkpoint: Checkpoint, source: object) -> Checkpoint:
    """The teacher has no reconstructor, so that stays the student's."""
    if not (teacher := part_of(checkpoint['state_dict'], 'teacher')):
        raise UsageError(f'{source} holds no teacher. Leave out --teacher.')
    return checkpoint | dict(state_dict=checkpoint['state_dict'] | teacher)


def downstream_kind(checkpoint: Checkpoint) -> str | None:
    return header_of(checkpoint).get('downstream')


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
