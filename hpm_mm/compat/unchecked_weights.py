"""mmengine 0.10 unpickles whatever a model's `Weights` URL serves, and checks no hash.

`mmpretrain.get_model` and the inferencers load that way. Only the weights of our own releases are
taken over. This can go when mmengine loads with `weights_only=True` and checks hashed names.
"""

import re
from collections.abc import Callable
from typing import Any

from mmengine.runner.checkpoint import CheckpointLoader


def read_weights_with(location: str, read: Callable[[], dict[str, Any]]) -> None:
    def load_from_release(filename: str, map_location: object = None) -> dict[str, Any]:
        return read()

    CheckpointLoader.register_scheme(f'{re.escape(location)}$', load_from_release, force=True)
