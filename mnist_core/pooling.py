"""A 2x2 max-pool with torch's values and gradients, in less time on the CPU.

torch's kernel finds and stores a 64-bit index for every output, even when no gradient is wanted.
Comparing columns and then rows needs only vectorised arithmetic on floats.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class MaxPool(nn.Module):
    """nn.MaxPool2d(2)."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.shape[2] % 2 or x.shape[3] % 2:
            return F.max_pool2d(x, 2)
        return _Halve.apply(_Halve.apply(x, 3), 2)


class _Halve(torch.autograd.Function):
    """Keep the larger of each pair along a dimension. As in torch, the first wins a tie."""

    @staticmethod
    def forward(context: Any, x: Tensor, dimension: int) -> Tensor:
        first, second = _pairs(x, dimension)
        larger = torch.maximum(first, second)
        if context.needs_input_grad[0]:
            context.save_for_backward(torch.gt(second, first, out=torch.empty_like(larger)))
            context.dimension, context.shape = dimension, x.shape
        return larger

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (second_won,) = context.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        spread = torch.empty(context.shape, dtype=gradient.dtype, memory_format=torch.channels_last)
        first, second = _pairs(spread, context.dimension)
        torch.mul(gradient, second_won, out=second)
        torch.sub(gradient, second, out=first)
        return spread, None


def _pairs(x: Tensor, dimension: int) -> tuple[Tensor, ...]:
    return x.unflatten(dimension, (-1, 2)).unbind(dimension + 1)
