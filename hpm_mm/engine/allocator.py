"""Keeps freed memory in the process while it trains."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, NEVER = -1, -3, -1  # of glibc's malloc.h
USUAL_KEPT_BYTES = 2**25  # what glibc settles on by itself
KEPT_BYTES = 2**28  # a larger block is still handed back


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands large blocks back at once, and the kernel zeroes them again at the next step."""
    if platform.libc_ver()[0] != 'glibc':
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, USUAL_KEPT_BYTES)  # older versions accept no more
    libc.mallopt(M_MMAP_THRESHOLD, KEPT_BYTES)
    libc.mallopt(M_TRIM_THRESHOLD, NEVER)
    try:
        yield
    finally:
        libc.mallopt(M_MMAP_THRESHOLD, USUAL_KEPT_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * USUAL_KEPT_BYTES)
        libc.malloc_trim(0)
