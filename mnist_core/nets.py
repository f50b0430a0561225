"""The recipe's teacher and student, then the other experiments' nets.

Each maps (batch, 1, 28, 28) images to (batch, classes) logits.

The recipe has ReLU and then max-pool. ReLU is monotonic, so pooling first gives the same values
and gradients with a quarter of the ReLU's work. The last one also waits for the flattening,
which spares its backward pass a gradient in one memory layout and an activation in another.
"""

import copy

import torch
from torch import Tensor, nn


class TeacherNet(nn.Sequential):
    """Two convolutions and a hidden layer of 128 with dropout: 421,642 parameters."""

    def __init__(self, classes: int = 10) -> None:
        super().__init__(
            nn.Conv2d(1, 32, 3, padding=1),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(32, 64, 3, padding=1),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.ReLU(),
            nn.Linear(64 * 7 * 7, 128),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(128, classes),
        )
        # Activations follow the weights' layout, and the CPU pools much faster in this one.
        self.to(memory_format=torch.channels_last)


class StudentNet(nn.Sequential):
    """One convolution and a hidden layer of 64: 201,578 parameters."""

    def __init__(self, classes: int = 10, channels: int = 16) -> None:
        super().__init__(
            nn.Conv2d(1, channels, 3, padding=1),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.ReLU(),
            nn.Linear(channels * 14 * 14, 64),
            nn.ReLU(),
            nn.Linear(64, classes),
        )
        self.to(memory_format=torch.channels_last)


class DenseNet(nn.Sequential):
    """Hinton's net: two hidden layers of `width`. `dropout` is the inputs' rate, then theirs."""

    def __init__(
        self, classes: int = 10, width: int = 800, dropout: tuple[float, float] = (0, 0)
    ) -> None:
        super().__init__(
            *(nn.Flatten(), nn.Dropout(dropout[0])),
            *(nn.Linear(28 * 28, width), nn.ReLU(), nn.Dropout(dropout[1])),
            *(nn.Linear(width, width), nn.ReLU(), nn.Dropout(dropout[1])),
            nn.Linear(width, classes),
        )


class ExitNet(nn.Module):
    """Three convolutions with a classifier after each. Called, it answers from the deepest."""

    def __init__(self, classes: int = 10) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2), nn.ReLU())
            for before, after in ((1, 16), (16, 32), (32, 64))
        )
        self.heads = nn.ModuleList(
            [
                nn.Sequential(nn.MaxPool2d(2), *_hidden_layer(16 * 7 * 7, 32, classes)),
                nn.Sequential(nn.MaxPool2d(2), *_hidden_layer(32 * 3 * 3, 32, classes)),
                nn.Sequential(*_hidden_layer(64 * 3 * 3, 128, classes)),
            ]
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return self.up_to(len(self.blocks))(x)

    def up_to(self, depth: int) -> nn.Sequential:
        """The net that stops at exit `depth`, counted from 1. It shares this one's weights."""
        return nn.Sequential(*list(self.blocks)[:depth], self.heads[depth - 1])

    def every_exit(self, x: Tensor) -> list[Tensor]:
        logits = []
        for block, head in zip(self.blocks, self.heads, strict=True):
            x = block(x)
            logits.append(head(x))
        return logits


def _hidden_layer(features: int, width: int, classes: int) -> list[nn.Module]:
    return [nn.Flatten(), nn.Linear(features, width), nn.ReLU(), nn.Linear(width, classes)]


class FeatureNet(nn.Sequential):
    """Convolutions under one linear layer, which ridge regression can stand in for."""

    def __init__(self, classes: int = 10) -> None:
        super().__init__(
            *(nn.Conv2d(1, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(64 * 7 * 7, classes)),
        )
        # A few images cannot undo a random last layer, which would stay as noise on all others.
        for weights in self[-1].parameters():
            nn.init.zeros_(weights)
        self.to(memory_format=torch.channels_last)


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
    """Return a copy of `net` for the CPU, with its linear layers, nearly all of it, in INT8."""
    net = copy.deepcopy(net)
    for position, layer in enumerate(list(net)):
        if isinstance(layer, nn.Linear):
            net[position] = Int8Linear(layer)
    return net.eval()


def _round_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    scale = matrix.abs().amax(dim=1, keepdim=True).clamp_(min=1e-12).div_(127)
    return (matrix / scale).round_().to(torch.int8), scale
