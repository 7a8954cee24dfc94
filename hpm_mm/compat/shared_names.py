"""mmengine 0.10 names a run by its config's file and the second in which it starts.

In one process, a run that follows another within that second gets its logger, its message hub and
its visualizer, and so writes into its work dir. This can go when each runner has its own.
"""

from typing import Any

from mmengine.logging import MessageHub, MMLogger
from mmengine.visualization import Visualizer


def shared_by_name() -> list[Any]:
    # Each subclass keeps a list of its own.
    return [MMLogger, MessageHub, Visualizer, *Visualizer.__subclasses__()]


def forget_run_called(name: str) -> None:
    for shared in shared_by_name():
        shared._instance_dict.pop(name, None)
