"""mmengine 0.10 builds a checkpoint's whole file in memory, and only then writes it.

That takes the file's size in memory again. This can go when it writes to a local file directly.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock


def saving_with(write: Callable[[dict[str, Any], str], None]) -> AbstractContextManager[object]:
    """Within it, a runner hands each checkpoint and its path to `write`."""
    return mock.patch(
        'mmengine.runner.runner.save_checkpoint',
        lambda checkpoint, path, **_: write(checkpoint, path),
    )
