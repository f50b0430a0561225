"""The nets that only one experiment trains."""

import torch
from torch import Tensor, nn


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
