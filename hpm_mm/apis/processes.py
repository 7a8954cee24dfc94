"""One process for each GPU of this machine."""

import gc
import subprocess
import sys

from torch import distributed

from hpm_mm.errors import UsageError

# When a rank fails, torchrun's own traceback would only bury that rank's message.
TORCHRUN = 'import sys, torch.distributed.run as run; sys.tracebacklimit = 0; run.main()'


def run_in_processes(num_processes: int, *command: str) -> None:
    """Run `hpm COMMAND` under torchrun."""
    torchrun = [sys.executable, '-c', TORCHRUN, f'--nproc-per-node={num_processes}']
    any_free_port = ['--rdzv-backend=c10d', '--rdzv-endpoint=127.0.0.1:0', '--local-addr=127.0.0.1']
    if subprocess.call([*torchrun, *any_free_port, '-m', 'hpm_mm', *command]):
        raise UsageError('The run failed. The cause is in the output above.')


def leave_process_group() -> None:
    """End the group's threads now. One that is still busy when Python exits aborts the process."""
    distributed.barrier()
    gc.collect()
    distributed.destroy_process_group()
