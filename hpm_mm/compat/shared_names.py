"""mmengine 0.10 names a run by its config's file and the second in which it starts.

In one process, a run that follows another within that second gets its logger, its message hub and
its visualizer, and so writes into its work dir. This can go when each runner has its own.
"""

from mmengine.logging import MessageHub, MMLogger
from mmengine.visualization import Visualizer


def forget_run_called(name: str) -> None:
    # Each subclass keeps a list of its own.
    for shared in (MMLogger, MessageHub, Visualizer, *Visualizer.__subclasses__()):
        shared._instance_dict.pop(name, None)
