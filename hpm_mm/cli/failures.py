"""What to tell a user about an exception that is no fault of the program."""

import errno
import re

from hpm_mm.errors import UsageError

SMALLER_BATCH = (
    'With --cfg-options, lower train_dataloader.batch_size and raise '
    'optim_wrapper.accumulative_counts to match'
)
DISK_FULL = (
    'the disk is full. Checkpoints saved earlier are whole. Free some space, or keep fewer with '
    '--cfg-options default_hooks.checkpoint.max_keep_ckpts=1, and --resume.'
)
# PyTorch raises RuntimeError for all of these, so only their text tells them apart.
ADVICE = {
    r'CUDA out of memory|CUDA error: out of memory|_STATUS_ALLOC_FAILED': (
        f'the GPU is out of memory. {SMALLER_BATCH}, and --resume.'
    ),
    r'shared memory|Bus error|unable to write to file </torch_': (
        "the loader's workers are out of shared memory. Enlarge /dev/shm (docker run --shm-size), "
        'or lower train_dataloader.num_workers, and --resume.'
    ),
    r'DataLoader worker \(pid.*(killed by signal|exited unexpectedly)': (
        'a loader worker was killed, probably for lack of memory. Lower '
        'train_dataloader.num_workers, and --resume.'
    ),
    r"MemoryError|can't allocate memory|Cannot allocate memory|bad_alloc|Insufficient memory": (
        f'this machine is out of memory. {SMALLER_BATCH}, or lower train_dataloader.num_workers.'
    ),
    rf'\[Errno ({errno.ENOSPC}|{errno.EDQUOT}|{errno.EFBIG})\]': DISK_FULL,
    r'Connection (closed|reset) by peer|remote process exited|gloo.*(Broken pipe|Timed out)': (
        'another process of this run has ended or does not answer. Its output has the cause. '
        '--resume continues from the last checkpoint.'
    ),
}


def explain(error: Exception) -> str | None:
    """None where a traceback is the best explanation."""
    # An error from a loader worker arrives with that worker's traceback in its text.
    message = re.split(r'\nhpm_mm\.[\w.]+Error: ', str(error))[-1].strip()
    if isinstance(error, UsageError):
        return message
    missing = error.__context__ if type(error) is ImportError else error  # as mmengine raises it
    if isinstance(missing, ModuleNotFoundError):
        return f'this needs {missing.name}, which is not installed. Add it with pip.'
    for pattern, advice in ADVICE.items():
        if re.search(pattern, f'{type(error).__name__}: {error}'):
            return f'{advice} ({message.splitlines()[-1][:200]})' if message else advice
    return message if isinstance(error, OSError) else None
