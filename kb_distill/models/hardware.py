"""What this machine is good at, and where a model fits."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import torch
from safetensors import SafetensorError, safe_open

from kb_distill.core.errors import KBError, UnfitModel
from kb_distill.core.progress import say

CPU = torch.device("cpu")
_DEVICE_VARIABLE = "KB_DISTILL_DEVICE"
_WORKING_GIGABYTES, _WORKING_SHARE = 1.5, 0.1  # that a GPU needs beside a model's weights
_SHARED_WITH_GPU = 0.55  # of a Mac's memory, which every other program needs too


@dataclass(frozen=True)
class Batching:
    """How much a device is given at once. A GPU is idle most of the time with a CPU's amounts."""

    tokens: int = 256  # of prompts, in one forward pass
    free_rows: int = 16  # a pass over this many tokens takes little longer than fetching weights
    prompts: int = 64  # in one tree
    slots: int = 128  # by which the cache of keys and values grows
    scores: int = 2**20  # of attention; on a CPU, few enough to stay in its cache
    chunks: int = 4  # that are labelled together, so that their replies share passes
    packs: int = 1  # passages in one training pass


ON_CPU, ON_GPU = Batching(), Batching(2048, 128, 256, 2048, 2**28, 16, 8)


def batching(where: torch.device) -> Batching:
    return ON_CPU if where.type == "cpu" else ON_GPU


def device() -> torch.device:
    """The one that the user named, else a GPU that works, else the processor."""
    present = {"cuda": torch.cuda.is_available, "mps": torch.mps.is_available, "cpu": lambda: True}
    named = os.environ.get(_DEVICE_VARIABLE)
    if not named:
        return torch.device(next(n for n, is_there in present.items() if is_there() and _works(n)))
    if named not in present or not present[named]():
        raise KBError(f"There is no {named} device here. Unset {_DEVICE_VARIABLE} or make it cpu.")
    return torch.device(named)


def device_for(folder: Path) -> torch.device:
    """Where this model runs: on the processor, unless the GPU has room for it now."""
    size, where = _billions(folder), device()
    if where.type != "cpu" and (os.environ.get(_DEVICE_VARIABLE) or size <= gpu_billions()):
        return where
    if size > memory_gigabytes():  # at a byte each; the system would kill the process unheard
        raise UnfitModel(
            f"The model in {folder} has {size:.1f} billion weights, and this machine has "
            f"{memory_gigabytes():.0f} GB of memory. Choose a smaller model."
        )
    if where.type != "cpu":
        say(
            f"The GPU's {_free_gigabytes(where.type):.1f} GB of free memory are too little for a "
            f"model of {size:.1f} billion weights, so it runs on the processor."
        )
    return CPU


def memory_gigabytes() -> float:
    return psutil.virtual_memory().total / 1e9


def gpu_billions() -> float:
    """Of weights, for which the GPU now has room in its float type; 0 without one."""
    if (where := device()).type == "cpu":
        return 0.0
    room = max(_free_gigabytes(where.type) - _WORKING_GIGABYTES, 0)
    return room / (1 + _WORKING_SHARE) / float_type(where).itemsize


def _free_gigabytes(gpu: str) -> float:
    if gpu == "cuda":
        kept_by_torch = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return (torch.cuda.mem_get_info()[0] + kept_by_torch) / 1e9
    most = min(torch.mps.recommended_max_memory() / 1e9, _SHARED_WITH_GPU * memory_gigabytes())
    return most - torch.mps.current_allocated_memory() / 1e9


@cache
def _works(name: str) -> bool:
    """torch also lists a GPU that is full, or too old for its kernels."""
    try:
        torch.ones(2, 2, device=name).square().sum().item()
        if name == "cpu" or (free := _free_gigabytes(name)) >= _WORKING_GIGABYTES:
            return True
        reason = f"it has {free:.1f} GB of free memory"
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
    say(f"The GPU cannot be used ({reason}), so the models run on the processor.")
    return False


def _billions(folder: Path) -> float:
    total = 0
    for path in folder.glob("model*.safetensors"):
        with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:  # loading says why
            total += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
    return total / 1e9


def is_out_of_memory(error: RuntimeError) -> bool:
    """MPS has no exception class of its own for it."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def has_int8() -> bool:
    """Whether torch has oneDNN's int8 matrix product, which is fast on x86 with AVX2."""
    return _has("avx2") and hasattr(torch.ops.onednn, "qlinear_pointwise")


def has_plain_int8() -> bool:
    """Whether torch's product of two plain int8 matrices is oneDNN's, and not a slow loop."""
    return _has("avx512_vnni") and hasattr(torch, "_int_mm")


def has_packed_floats() -> bool:
    """Whether torch has oneDNN's product of floats, with packed weights and an activation."""
    return all(
        hasattr(torch.ops.mkldnn, n) for n in ("_linear_pointwise", "_reorder_linear_weight")
    )


def has_neon() -> bool:
    """Whether torch has its product of floats and 8-bit weights, which is vectorised on ARM."""
    return _has("neon") and hasattr(torch, "_weight_int8pack_mm")


def has_vnni() -> bool:
    return _has("avx512_vnni") or _has("avx_vnni")


def prefers_fbgemm() -> bool:
    """Without VNNI, oneDNN packs the weights at every call, and is a quarter as fast on few tokens.

    torch means to drop the quantised tensors that fbgemm's product takes, so they are looked for.
    """
    return (
        not has_vnni()
        and hasattr(torch, "_make_per_channel_quantized_tensor")
        and hasattr(torch.ops.quantized, "linear_with_input_q_dq_qweight_dq_output_fp32")
        and torch.backends.quantized.engine in ("x86", "fbgemm")
    )


def float_type(where: torch.device = CPU) -> torch.dtype:
    """bfloat16 where the device multiplies it natively; elsewhere it is emulated, and slow."""
    native = {
        "cpu": lambda: _has("avx512_bf16"),
        "cuda": lambda: torch.cuda.is_bf16_supported(including_emulation=False),
        "mps": lambda: torch.backends.mps.is_macos_or_newer(14, 0),
    }
    return torch.bfloat16 if native[where.type]() else torch.float32


def _has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))
