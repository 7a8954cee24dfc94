"""Making our configs, and a user's releases, known by name to `hpm` and to mmpretrain."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmpretrain.apis import ModelHub

from hpm_mm.apis.configs import CONFIG_DIR
from hpm_mm.checkpoints import read_checkpoint, zoo
from hpm_mm.compat.feature_pipeline import supply_feature_pipeline
from hpm_mm.compat.unchecked_weights import read_weights_with
from hpm_mm.datasets import HPMLoadEvaluationCrop
from hpm_mm.errors import UsageError
from hpm_mm.models import HPM

ZOO_VARIABLE = 'HPM_ZOO'


def register_release(folder: str | os.PathLike[str]) -> list[str]:
    """Register a release, or each release in a folder of them, and return the names.

    A release may take the name of an entry that has no weights.
    """
    path = Path(os.path.expanduser(folder))
    candidates = [path, path / zoo.METAFILE_NAME, *sorted(path.glob(f'*/{zoo.METAFILE_NAME}'))]
    found = [entry for file in candidates if file.is_file() for entry in zoo.read_metafile(file)]
    if not found:
        raise UsageError(f'{path} holds no {zoo.METAFILE_NAME} of a release.')
    for entry in found:
        known = zoo.find_entry(entry.name)
        if known and known.weights and not _same_file_name(known.weights, entry.weights):
            raise UsageError(
                f'The name {entry.name} in {entry.filepath} is taken by {known.filepath}. Publish '
                f'one of them with another --name.'
            )
        zoo.entries()[entry.name.lower()] = entry
        if entry.weights:
            read_weights_with(entry.weights, partial(read_checkpoint, entry.name, mapped=False))
    return [entry.name for entry in found]


def register_zoo() -> None:
    """The shipped configs, and the folders in `HPM_ZOO`."""
    ModelHub.register_model_index(CONFIG_DIR.parent / 'model-index.yml', CONFIG_DIR.parent)
    supply_feature_pipeline(HPM, _feature_pipeline)
    for folder in filter(None, os.environ.get(ZOO_VARIABLE, '').split(os.pathsep)):
        try:
            register_release(folder)
        except UsageError as error:  # a stale entry must not stop every command
            warnings.warn(f'{ZOO_VARIABLE}: {error}', stacklevel=2)


def _same_file_name(first: str, second: str | None) -> bool:
    return os.path.basename(first) == os.path.basename(second or '')


def _feature_pipeline(model: HPM) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """From an inferencer's BGR pixels to the evaluation crop, in the order the model expects."""
    crop = HPMLoadEvaluationCrop(model.backbone.img_size)

    def pipeline(loaded: dict[str, Any]) -> dict[str, Any]:
        bgr = torch.from_numpy(crop(loaded)['img']).permute(2, 0, 1)
        return dict(inputs=bgr if model.data_preprocessor.to_rgb else bgr.flip(0))

    return pipeline
