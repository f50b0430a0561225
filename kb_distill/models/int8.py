"""Linear layers in 8-bit integers, with no calibration data.

A few channels of a language model's activations are far larger than the rest, and would take up
the whole integer range. Both activations and weights are therefore first rotated by the same
Hadamard matrix, which spreads such a channel over its block and leaves their product unchanged.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kb_distill.models.hardware import has_int8, has_vnni

BLOCK = 64
_ZERO = 128  # oneDNN's fast kernels take unsigned activations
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
    """`nn.Linear` on what `quantise` returns, with one more scale for each token.

    Where oneDNN's kernels are missing, the weights still save their memory, and floats do the sums.
    """

    def __init__(self, weight: Tensor, scales: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self._native = has_int8()
        if self._native:
            weight = torch.ops.onednn.qlinear_prepack(weight, [BLOCK, weight.shape[1]])
        self._weight, self._scales = weight, scales.clone()
        self._zeros = torch.zeros(len(scales), dtype=torch.long)
        self._bias = None if bias is None else bias.to(torch.float32, copy=True)

    def forward(self, x: Tensor) -> Tensor:
        """(..., in_features) to (..., out_features), in float32."""
        scaled, scale = _scaled(x.flatten(0, -2), 127)
        if self._native:
            y = torch.ops.onednn.qlinear_pointwise(
                *(scaled.add_(_ZERO + 0.5).to(torch.uint8), 1.0, _ZERO),
                *(self._weight, self._scales, self._zeros, None),
                *(1.0, 0, torch.float32),  # the output is not quantised
                *("none", [], ""),  # and has no fused activation
            )
        else:
            parts = [F.linear(scaled, rows.float()) for rows in self._weight.split(_ROWS_AT_ONCE)]
            y = torch.cat(parts, dim=1).mul_(self._scales)
        y = y.mul_(scale) if self._bias is None else torch.addcmul(self._bias, y, scale, out=y)
        return y.view(*x.shape[:-1], -1)


def _scaled(rows: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """The rows rotated and brought within ±limit, and the (rows, 1) factors that undo that."""
    rotation = _hadamard(math.gcd(rows.shape[1], BLOCK))
    blocks = rows.float().reshape(-1, len(rotation))
    # The matrix is symmetric. On AMD processors oneDNN's product is twice as fast as the default.
    if len(blocks) > 1000 and has_int8():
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
