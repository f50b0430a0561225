"""Returns freed memory to the system, so that a server's footprint does not creep."""

import ctypes
import platform
import time

_SECONDS = 10  # between trims: what is returned has to be faulted in again


class Trimmer:
    """Tensors of ever-changing sizes leave holes in glibc's heaps, which it keeps unless told."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._last = time.monotonic()

    def trim_if_due(self) -> None:
        if self._libc and (now := time.monotonic()) - self._last > _SECONDS:
            self._last = now
            self._libc.malloc_trim(0)
