"""Keep freed memory in the process.

glibc hands large blocks back to the system as they are freed. A batch's activations are such
blocks, so every step would pay for fresh pages: a quarter of its time or more.
"""

import ctypes
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GIGABYTE = 2**30


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        for threshold in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(threshold, _GIGABYTE)
