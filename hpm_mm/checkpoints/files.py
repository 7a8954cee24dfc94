"""Files of tensors, opened without running anything that they hold."""

import json
import pickle
import re
import zipfile
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from mmengine.utils import digit_version

from hpm_mm.checkpoints.native import EXPORT_KEY, Checkpoint
from hpm_mm.errors import UsageError

SAFETENSORS = '.safetensors'
# What training scripts save beside the weights: mmengine's logs, and parsed arguments.
INERT_NAMES = (
    'argparse.Namespace',
    'builtins.getattr',
    'mmengine.config.config.ConfigDict',
    'mmengine.logging.history_buffer.HistoryBuffer',
    'numpy.dtype',
    'numpy.ndarray',
    *(
        f'numpy.{core}.multiarray.{name}'
        for core in ('core', '_core')
        for name in ('_reconstruct', 'scalar')
    ),
    'pathlib.PosixPath',
    'pathlib.WindowsPath',
)


class Inert:
    """Stands in for a pickled class or function. It keeps the saved attributes, as data."""

    state: object = None

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


def has_safe_pickles() -> bool:
    """Before PyTorch 2.6, `weights_only` has known holes and takes no stand-ins."""
    return digit_version(torch.__version__)[:2] >= (2, 6)


def read_file(path: Path, mapped: bool = True, name: object = None) -> Checkpoint:
    """The file's contents as they are.

    Args:
        mapped: Read each tensor only when it is used. The file must then stay as it is.
        name: What errors call the file.
    """
    try:
        contents = _safetensors(path) if path.suffix == SAFETENSORS else _pickle(path, mapped)
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # the readers fail in many ways on a broken file
        raise UsageError(f'{name or path} {_problem(error)}') from error
    if not isinstance(contents, dict):
        raise UsageError(f'{name or path} holds a {type(contents).__name__}, not a checkpoint.')
    return contents


def write_file(contents: Checkpoint, path: str | Path) -> None:
    """Tensor by tensor, with no copy of the whole in memory."""
    try:
        with open(path, 'wb') as file:
            torch.save(contents, file)
    except RuntimeError as error:  # PyTorch hides a full disk behind an error of its own
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise


def _safetensors(path: Path) -> Checkpoint:
    from safetensors import safe_open  # an install with --no-deps may lack it

    with safe_open(path, framework='pt') as file:
        contents: Checkpoint = {key: file.get_tensor(key) for key in list(file.keys())}
        if settings := (file.metadata() or {}).get(EXPORT_KEY):
            contents['meta'] = {EXPORT_KEY: json.loads(settings)}
    return contents


def _pickle(path: Path, mapped: bool) -> Any:
    stand_ins: AbstractContextManager[object] = nullcontext()
    if has_safe_pickles():
        stand_ins = torch.serialization.safe_globals([(Inert, name) for name in INERT_NAMES])
    with stand_ins:
        # PyTorch maps neither its format from before 1.6, nor a path that is not UTF-8.
        mmap = mapped and zipfile.is_zipfile(path) and str(path).isprintable()
        return torch.load(str(path), map_location='cpu', weights_only=True, mmap=mmap)


def _problem(error: Exception) -> str:
    found = re.search(r'(?:GLOBAL|Unsupported class) (\w+\.[\w.]*\w)', str(error))
    if not (isinstance(error, pickle.UnpicklingError) and found):
        return 'is damaged, cut short, or is not a checkpoint. (Safetensors need their suffix.)'
    if found[1].replace('__builtin__', 'builtins') in INERT_NAMES:
        return (
            f'holds training logs or arguments ({found[1]}), which only PyTorch 2.6 or later can '
            f'pass over safely. Run `hpm publish` on it with such a PyTorch, and use that release.'
        )
    return (
        f'is not a checkpoint of tensors and plain values: it names {found[1]}. Files that hold '
        f'other Python objects could run code, and are never opened.'
    )
