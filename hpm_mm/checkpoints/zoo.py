"""Models by name: ours and a user's releases, in mmpretrain's model hub beside its own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mmpretrain
from mmpretrain.apis import ModelHub

from hpm_mm.checkpoints.download import is_url
from hpm_mm.errors import UsageError

METAFILE_NAME = 'metafile.yml'


def entries() -> dict[str, Any]:
    """By lower-case name. `ModelHub.get` would run an entry's config, which is a program."""
    return ModelHub._models_dict


def find_entry(name: str) -> Any | None:
    if name.lower() not in entries():
        mmpretrain.list_models()  # it reads its own index, which takes a second, on first use
    return entries().get(name.lower())


def weights_of(entry: Any) -> str:
    """A URL, or an absolute path."""
    if not entry.weights:
        raise UsageError(
            f'{entry.name} has no released weights: the model zoo lists only its config. Train '
            f'that, or start from public weights such as facebook/vit-mae-base.'
        )
    if is_url(entry.weights):
        return entry.weights
    return str(Path(entry.filepath).absolute().parent / entry.weights)


def read_metafile(path: Path) -> Iterator[Any]:
    """Its entries, with absolute paths. They are not registered."""
    hub: Any = type('Scratch', (ModelHub,), dict(_models_dict={}))
    try:
        hub.register_model_index(path.absolute())
    except Exception as error:  # the parser checks little, and then fails anywhere
        raise UsageError(f'{path} is not a valid metafile: {error!r}') from error
    for entry in hub._models_dict.values():
        if entry.weights:
            entry.weights = weights_of(entry)
        yield entry
