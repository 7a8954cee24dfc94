"""One process for each GPU of this machine."""

import gc
import runpy

from torch import distributed

from hpm_mm.apis.configs import CONFIG_DIR
from hpm_mm.errors import UsageError

TORCHRUN = CONFIG_DIR.with_name('tools') / 'torchrun.py'


def run_in_processes(num_processes: int, *command: str) -> None:
    """Run `hpm COMMAND` under torchrun, in this process, so that its signals reach the ranks."""
    any_free_port = ['--rdzv-backend=c10d', '--rdzv-endpoint=127.0.0.1:0', '--local-addr=127.0.0.1']
    torchrun = runpy.run_path(str(TORCHRUN))['torchrun']
    status = torchrun(
        [f'--nproc-per-node={num_processes}', *any_free_port, '-m', 'hpm_mm', *command]
    )
    if status == 1:
        raise UsageError('The run failed. The cause is in the output above.')
    if status:
        raise SystemExit(status)  # stopped by a signal, as the ranks have said


def leave_process_group() -> None:
    """End the group's threads now. One that is still busy when Python exits aborts the process."""
    distributed.barrier()
    gc.collect()
    distributed.destroy_process_group()
