"""Keeps on disk what is slow to make from a model's files."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

Tensors = dict[str, Tensor]
_SUM = "checksum"


def shared_cache() -> Path:
    """For models that hold nothing of the user's documents. It may be deleted at any time."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kb-distill"


def key_of(files: Sequence[Path], *layout: object) -> bytes:
    stamps = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in files]
    return json.dumps([*layout, stamps]).encode()


def kept(cache: Path, key: bytes, part: str, make: Callable[[], Tensors]) -> Tensors:
    """What `make` gives, from `cache` if it was made before under this key."""
    path = cache / hashlib.sha256(key).hexdigest()[:16] / f"{part}.safetensors"
    with suppress(OSError, SafetensorError):
        tensors = load_file(path)
        if (stated := tensors.pop(_SUM, None)) is not None and stated == _checksum(tensors):
            return tensors
    tensors = make()
    # A cache that cannot be written costs only the time to make it again.
    with suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            # Not `save_file`, which gives a file to its owner alone whatever the umask.
            Path(scratch, part).write_bytes(save(tensors | {_SUM: _checksum(tensors)}))
            Path(scratch, part).replace(path)
    return tensors


def kept_text(key: bytes, part: str, make: Callable[[], str]) -> str:
    def encoded() -> Tensors:
        return {"text": torch.frombuffer(bytearray(make().encode()), dtype=torch.uint8)}

    return kept(shared_cache(), key, part, encoded)["text"].numpy().tobytes().decode()


def _checksum(tensors: Tensors) -> Tensor:
    """Their bytes, added up eight at a time. It notices damage at the speed of memory."""
    total = torch.zeros((), dtype=torch.int64)
    for tensor in tensors.values():
        data = tensor.flatten().view(torch.uint8).numpy()
        whole = len(data) // 8 * 8
        total += torch.tensor(data[:whole].view("<i8").sum()) + int(data[whole:].sum())
    return total
