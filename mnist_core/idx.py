"""Read the idx files that MNIST comes in, and say what is wrong with a bad one."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from mnist_core.errors import DataError

GZIP_MAGIC = b"\x1f\x8b"
UNSIGNED_BYTE = 0x08


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """Return the array of unsigned bytes in an idx file, gzipped or not."""
    content = _read_bytes(path)
    header_size = 4 + 4 * dimensions
    if len(content) < header_size:
        raise _damaged(path, "is cut short within its header")
    if content[:4] != bytes([0, 0, UNSIGNED_BYTE, dimensions]):
        raise _damaged(path, f"is not an idx file of {dimensions}-dimensional bytes")
    shape = struct.unpack(f">{dimensions}I", content[4:header_size])
    expected = header_size + math.prod(shape)
    if len(content) != expected:
        fault = "is cut short" if len(content) < expected else "is too long"
        raise _damaged(path, f"{fault}: it has {len(content):,} bytes, not {expected:,}")
    return np.frombuffer(content, dtype=np.uint8, offset=header_size).reshape(shape)


def _read_bytes(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    # The name is no guide: some browsers unpack a download and leave its .gz on.
    if not content.startswith(GZIP_MAGIC):
        return content
    try:
        return gzip.decompress(content)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise _damaged(path, f"is cut short or corrupt ({error})") from error


def _damaged(path: Path, fault: str) -> DataError:
    return DataError(f"{path} {fault}. Delete it and download it again.")
