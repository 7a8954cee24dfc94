"""Without a compiler, mmengine 0.10 starts each run with the shell's "gcc: not found".

It only wants a version for the log, and copes without. This can go when it captures that output.
"""

import subprocess
from contextlib import AbstractContextManager
from functools import partial
from unittest import mock


def quiet_version_checks() -> AbstractContextManager[object]:
    quiet = partial(subprocess.check_output, stderr=subprocess.DEVNULL)
    return mock.patch('subprocess.check_output', quiet)
