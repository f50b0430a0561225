"""What this machine is good at."""

import os

import psutil
import torch

from kb_distill.core.errors import KBError

_DEVICE_VARIABLE = "KB_DISTILL_DEVICE"


def device() -> torch.device:
    """Where the models run: the one that the user named, else a GPU if there is one."""
    present = {"cuda": torch.cuda.is_available, "mps": torch.mps.is_available, "cpu": lambda: True}
    named = os.environ.get(_DEVICE_VARIABLE)
    if not named:
        return torch.device(next(name for name, is_there in present.items() if is_there()))
    if named not in present or not present[named]():
        raise KBError(f"There is no {named} device here. Unset {_DEVICE_VARIABLE} or make it cpu.")
    return torch.device(named)


def memory_gigabytes() -> float:
    return psutil.virtual_memory().total / 1e9


def gpu_gigabytes() -> float:
    """The memory that models may take on the GPU; 0 without one."""
    if device().type == "cuda":
        return torch.cuda.get_device_properties().total_memory / 1e9
    return torch.mps.recommended_max_memory() / 1e9 if device().type == "mps" else 0.0


def is_out_of_memory(error: RuntimeError) -> bool:
    """MPS has no exception class of its own for it."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


def has_int8() -> bool:
    """Whether torch has oneDNN's int8 matrix product, which is fast on x86 with AVX2."""
    return _has("avx2") and hasattr(torch.ops.onednn, "qlinear_pointwise")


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


def float_type() -> torch.dtype:
    """bfloat16 where the device multiplies it natively; elsewhere it is emulated, and slow."""
    native = {
        "cpu": lambda: _has("avx512_bf16"),
        "cuda": lambda: torch.cuda.is_bf16_supported(including_emulation=False),
        "mps": lambda: torch.backends.mps.is_macos_or_newer(14, 0),
    }
    return torch.bfloat16 if native[device().type]() else torch.float32


def _has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))
