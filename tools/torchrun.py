#!/usr/bin/env python
"""torchrun, with time to save after a signal, and no traceback to bury the ranks' messages."""

import os
import signal
import sys

from torch.distributed import run
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

GRACE_SECONDS = 120
SIGNAL_STATUS = 128


def torchrun(arguments: list[str]) -> int:
    """The exit status: 0, 1 if a rank failed, or 128 plus the signal that stopped the run."""
    os.environ.setdefault('TORCH_ELASTIC_SHUTDOWN_TIMEOUT', str(GRACE_SECONDS))
    caught = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    handlers = {number: signal.getsignal(number) for number in caught}
    try:
        run.run(run.parse_args(arguments))
    except SignalException as stop:
        return SIGNAL_STATUS + stop.sigval
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        if failure.exitcode - SIGNAL_STATUS in (signal.SIGINT, signal.SIGTERM):
            return failure.exitcode  # a rank had the signal, and all have stopped in good order
        if failure.exitcode == -signal.SIGKILL:
            print(
                f'hpm: error: rank {rank} was killed. If not by you, then probably for lack of '
                f'memory: lower train_dataloader.batch_size or .num_workers, and --resume.',
                file=sys.stderr,
            )
        return 1
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)
    return 0


if __name__ == '__main__':
    sys.exit(torchrun(sys.argv[1:]))
