"""Linear layers in 8-bit integers, with no calibration data.

A few channels of a language model's activations are far larger than the rest, and would take up
the whole integer range. Both activations and weights are therefore first rotated by the same
Hadamard matrix, which spreads such a channel over its block and leaves their product unchanged.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kb_distill.core.lifetime import one_question
from kb_distill.models.hardware import (
    has_int8,
    has_neon,
    has_packed_floats,
    has_plain_int8,
    has_vnni,
    prefers_fbgemm,
)

Product = Callable[[Tensor], Tensor]  # of (tokens, in_features) within ±127, which it may overwrite
BLOCK = 64
_FEW = 16  # tokens
_ZERO = 128  # the fast kernels take unsigned activations
_ROWS_AT_ONCE = 256  # keeps the float copy of a large weight in cache


def weight_limit() -> int:
    """Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow."""
    return 63 if has_int8() and not has_vnni() else 127


def quantise(*weights: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of all `weights` as one int8 matrix, and the scale of each row."""
    parts = (_scaled(rows, weight_limit()) for w in weights for rows in w.split(_ROWS_AT_ONCE))
    rows, scales = zip(*((r.round_().to(torch.int8), scale) for r, scale in parts), strict=True)
    return torch.cat(rows), torch.cat(scales).flatten()


class Int8Linear(nn.Module):
    """`nn.Linear` on what `quantise` returns, with one more scale for each token."""

    def __init__(self, weight: Tensor, scales: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self._product = _kernel()(weight, scales.clone())
        self._bias = None if bias is None else bias.to(torch.float32, copy=True)

    def forward(self, x: Tensor) -> Tensor:
        """(..., in_features) to (..., out_features), in float32."""
        scaled, scale = _scaled(x.flatten(0, -2), 127)
        y = self._product(scaled)
        y = y.mul_(scale) if self._bias is None else torch.addcmul(self._bias, y, scale, out=y)
        return y.view(*x.shape[:-1], -1)


def _kernel() -> Callable[[Tensor, Tensor], Product]:
    if not has_int8():
        return _neon if has_neon() else _floats
    if one_question.is_set():  # on which packing takes longer than it saves
        return _unpacked if has_plain_int8() else _onednn
    return _fbgemm if prefers_fbgemm() else _onednn


def _unsigned(x: Tensor) -> Tensor:
    """Rounded in one way for both kernels, so that a single `ask` answers as the server does."""
    return x.add_(_ZERO + 0.5).to(torch.uint8)


def _unpacked(weight: Tensor, scales: Tensor) -> Product:
    """It reads the weights where they lie, which may be a mapped file."""

    def product(x: Tensor) -> Tensor:
        rounded = _unsigned(x).sub_(_ZERO).view(torch.int8)
        return torch._int_mm(rounded, weight.T).float().mul_(scales)

    return product


def _onednn(weight: Tensor, scales: Tensor) -> Product:
    packed = torch.ops.onednn.qlinear_prepack(weight, [BLOCK, weight.shape[1]])
    zeros = torch.zeros(len(scales), dtype=torch.long)
    return lambda x: torch.ops.onednn.qlinear_pointwise(
        *(_unsigned(x), 1.0, _ZERO),
        *(packed, scales, zeros, None),
        *(1.0, 0, torch.float32),  # the output is not quantised
        *("none", [], ""),  # and has no fused activation
    )


def _fbgemm(weight: Tensor, scales: Tensor) -> Product:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    warnings.filterwarnings("ignore", "torch.quantize_per_tensor.* are deprecated")
    quantised = torch._make_per_channel_quantized_tensor(weight, scales.double(), zeros, 0)
    packed = torch.ops.quantized.linear_prepack(quantised, None)
    product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32
    return lambda x: product(x, 1.0, _ZERO, packed)


def _neon(weight: Tensor, scales: Tensor) -> Product:
    """It reads the 8-bit weights as they are, which pays until the rows are enough for BLAS."""
    many, whole_lanes = _floats(weight, scales), weight.shape[1] % 8 == 0
    return lambda x: (
        torch._weight_int8pack_mm(x, weight, scales) if whole_lanes and len(x) <= _FEW else many(x)
    )


def _floats(weight: Tensor, scales: Tensor) -> Product:
    """With no int8 kernel, the weights still save their memory."""
    blocks = weight.split(_ROWS_AT_ONCE)
    return lambda x: torch.cat([F.linear(x, rows.float()) for rows in blocks], dim=1).mul_(scales)


def _scaled(rows: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """The rows rotated and brought within ±limit, and the (rows, 1) factors that undo that."""
    rotation = _hadamard(math.gcd(rows.shape[1], BLOCK))
    blocks = rows.float().reshape(-1, len(rotation))
    # The matrix is symmetric. On AMD's AVX-512, oneDNN's product is twice the default's speed.
    if len(blocks) > 1000 and has_packed_floats() and has_vnni():
        rotated = torch.ops.mkldnn._linear_pointwise(blocks, rotation, None, "none", [], "")
    else:
        rotated = blocks @ rotation
    rotated = rotated.view(rows.shape)
    scale = rotated.abs().amax(dim=1, keepdim=True).clamp_min_(1e-12).div_(limit)
    return rotated.mul_(scale.reciprocal()), scale


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
