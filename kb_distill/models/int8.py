"""Runs a transformers model's linear layers in 8-bit integers, with no calibration data.

A few channels of a language model's activations are far larger than the rest, and would take up
the whole integer range. Both activations and weights are therefore first rotated by the same
Hadamard matrix, which spreads such a channel over its block and leaves their product unchanged.
"""

import math
from collections.abc import Callable
from typing import cast

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from kb_distill.models.hardware import has_int8, has_vnni

BLOCK = 64
_ZERO = 128  # oneDNN's fast kernels take unsigned activations
_ROWS_AT_ONCE = 1024  # keeps the float copy of a large weight in cache


class Int8Linear(nn.Module):
    """`nn.Linear` with one scale for each output channel and one for each token."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        block = math.gcd(inputs, BLOCK)
        self._rotation = torch.tensor(hadamard(block) / math.sqrt(block), dtype=torch.float32)
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
        limit = 127 if has_vnni() else 63
        weights, scales = [], []
        for rows in weight.split(_ROWS_AT_ONCE):
            rotated, scale = self._scaled(rows, limit)
            weights.append(rotated.round_().to(torch.int8))
            scales.append(scale.flatten())
        self._weight = torch.ops.onednn.qlinear_prepack(torch.cat(weights), [BLOCK, inputs])
        self._scales = torch.cat(scales)
        self._zeros = torch.zeros(outputs, dtype=torch.long)
        self._bias = bias

    def forward(self, x: Tensor) -> Tensor:
        """(..., in_features) to (..., out_features), in float32."""
        scaled, scale = self._scaled(x.flatten(0, -2), 127)
        rounded = scaled.add_(_ZERO + 0.5).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            *(rounded, 1.0, _ZERO),
            *(self._weight, self._scales, self._zeros, None),
            *(1.0, 0, torch.float32),  # the output is not quantised
            *("none", [], ""),  # and has no fused activation
        ).mul_(scale)
        if self._bias is not None:
            y += self._bias
        return y.view(*x.shape[:-1], -1)

    def _scaled(self, rows: Tensor, limit: int) -> tuple[Tensor, Tensor]:
        """The rows rotated and brought within ±limit, and the (rows, 1) factors that undo that."""
        rotated = (rows.float().reshape(-1, len(self._rotation)) @ self._rotation).view(rows.shape)
        scale = rotated.abs().amax(dim=1, keepdim=True).clamp_min_(1e-12).div_(limit)
        return rotated.div_(scale), scale


class Int8WeightLinear(nn.Module):
    """Where oneDNN's kernels are missing: 8-bit weights save the memory, floats do the sums."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        weight = weight.float()
        self._scales = weight.abs().amax(dim=1).clamp_min_(1e-12) / 127
        self._weight = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._bias = 0.0 if bias is None else bias

    def forward(self, x: Tensor) -> Tensor:
        parts = [x @ rows.float().T for rows in self._weight.split(_ROWS_AT_ONCE)]
        return torch.cat(parts, dim=-1) * self._scales + self._bias


def quantise(model: nn.Module, read: Callable[[str], Tensor | None] = lambda name: None) -> None:
    """Replaces every linear layer in place, one at a time, and turns the rest into float32.

    `read` may supply a weight by its name, to be used instead of the model's own copy.
    """
    kind = Int8Linear if has_int8() else Int8WeightLinear
    for name in [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]:
        linear = cast(nn.Linear, model.get_submodule(name))
        weight = read(f"{name}.weight")
        if weight is None or weight.shape != linear.weight.shape:
            weight = linear.weight.detach()
        bias = None if linear.bias is None else linear.bias.detach().float().clone()
        model.set_submodule(name, kind(weight, bias))
    model.float()
