"""What this machine's processor is good at."""

import platform

import torch


def has_int8() -> bool:
    """Whether torch has oneDNN's int8 matrix product, which is fast on x86 with AVX2."""
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx2_supported()
    )


def has_vnni() -> bool:
    return torch.cpu._is_vnni_supported()


def float_type() -> torch.dtype:
    """bfloat16 where the processor multiplies it natively; elsewhere it is emulated, and slow."""
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
