"""Quantise a net's linear layers to INT8. They hold 99.9% of the student's weights."""

import copy

import torch
from torch import Tensor, nn


class Int8Linear(nn.Module):
    """A linear layer that multiplies 8-bit integers on the CPU.

    Each output's weights have their own scale, and so has each image's input, found as it passes.
    """

    weight: Tensor
    scale: Tensor
    bias: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, scale = _round_rows(layer.weight.detach())
        self.register_buffer("weight", weight)
        self.register_buffer("scale", scale.flatten())
        self.register_buffer("bias", layer.bias.detach().clone())

    def forward(self, x: Tensor) -> Tensor:
        whole, scale = _round_rows(x)
        # torch.ao's quantised layers are deprecated, and torchao's are built on this product.
        return torch.addcmul(self.bias, torch._int_mm(whole, self.weight.T) * scale, self.scale)


def quantise(net: nn.Sequential) -> nn.Sequential:
    """Return a copy of `net` with its linear layers in INT8. It runs only on the CPU."""
    net = copy.deepcopy(net)
    for position, layer in enumerate(list(net)):
        if isinstance(layer, nn.Linear):
            net[position] = Int8Linear(layer)
    return net.eval()


def _round_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    scale = matrix.abs().amax(dim=1, keepdim=True).clamp_(min=1e-12).div_(127)
    return (matrix / scale).round_().to(torch.int8), scale
