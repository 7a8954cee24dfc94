"""From a path to a checkpoint in our format, and from there into a model, or an error."""

import os
import pickle
from pathlib import Path

import torch
from torch import Tensor, nn

from hpm_mm.checkpoints import authors, native
from hpm_mm.checkpoints.native import Checkpoint
from hpm_mm.checkpoints.work_dir import latest_checkpoint
from hpm_mm.errors import UsageError


def read_checkpoint(source: str | os.PathLike[str]) -> Checkpoint:
    """Read a file, or a work dir's latest checkpoint, without unpickling any object."""
    checkpoint = read_file(source)
    if not native.is_native(checkpoint):
        raise UsageError(f"{source} is neither an hpm_mm checkpoint nor one of the HPM authors'.")
    return checkpoint


def load_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    """Load every tensor of `model`, or say which do not match."""
    current = model.state_dict()
    resized = [
        f'{key} ({tuple(value.shape)} in the file, {tuple(current[key].shape)} in the model)'
        for key, value in weights.items()
        if key in current and value.shape != current[key].shape
    ]
    # Shapes go first: mmpretrain's ViT would quietly resize a position table.
    _refuse('have another shape', resized)
    result = model.load_state_dict(weights, strict=False)
    _refuse('are missing from it', result.missing_keys)
    _refuse('have no place in the model', result.unexpected_keys)


def _refuse(problem: str, keys: list[str]) -> None:
    if keys:
        raise UsageError(
            f'The checkpoint does not fit the model: {len(keys)} tensors {problem}: '
            f'{", ".join(keys[:3])}{", ..." if len(keys) > 3 else "."}'
        )


def read_file(source: str | os.PathLike[str]) -> Checkpoint:
    """Any file of tensors and plain values. Known layouts come back in our format."""
    path = locate_checkpoint(source)
    try:
        checkpoint = torch.load(path, map_location='cpu', weights_only=True)
    except pickle.UnpicklingError as error:
        raise UsageError(
            f'{path} is not a checkpoint of tensors and plain values. Files that hold other '
            f'Python objects could run code, and are never opened.'
        ) from error
    except Exception as error:  # torch's readers fail in many ways on a broken file
        raise UsageError(f'{path} is damaged, or is not a checkpoint ({error!r}).') from error
    if not isinstance(checkpoint, dict):
        raise UsageError(f'{path} holds a {type(checkpoint).__name__}, not a checkpoint.')
    return authors.convert(checkpoint) if authors.is_authors(checkpoint) else checkpoint


def locate_checkpoint(source: str | os.PathLike[str]) -> Path:
    """The file that `source` stands for: itself, or a work dir's latest checkpoint."""
    if not os.fspath(source):
        raise UsageError('The checkpoint path is empty.')
    path = Path(source).expanduser()
    if not path.exists():
        raise UsageError(f'The checkpoint {path} does not exist.')
    if not path.is_dir():
        return path
    if latest := latest_checkpoint(path):
        return latest
    raise UsageError(f'The folder {path} holds no checkpoint of a run. Give a .pth file.')
