"""The teacher and the student. Both map (batch, 1, 28, 28) images to (batch, classes) logits.

The recipe has ReLU and then max-pool. ReLU is monotonic, so pooling first gives the same values
and gradients with a quarter of the ReLU's work. The last one also waits for the flattening,
which spares its backward pass a gradient in one memory layout and an activation in another.
"""

import torch
from torch import nn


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
