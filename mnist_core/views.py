"""Augmentation that teacher and student both see.

A soft target holds only for the very image that the teacher saw, but running the teacher at every
step costs more than training the student. So each image gets a fixed set of warps, its views, the
teacher scores each view once, and the student draws among them.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_core.augment import random_warps, warp
from mnist_core.data import Data, Split
from mnist_core.loss import distillation_loss
from mnist_core.nets import TeacherNet
from mnist_core.settings import Settings
from mnist_core.training import Objective, predict, train

MAX_VIEWS = 12
# A teacher's step costs four of a student's.
TEACHER_EPOCH_SHARE = 0.25


class Views:
    """The views of a split, and objectives on them."""

    def __init__(self, split: Split, epochs: int, seed: int) -> None:
        torch.manual_seed(seed)
        self.split = split
        count = min(MAX_VIEWS, epochs)
        self.warps = random_warps(count * len(split), split.device).view(count, -1, 2, 3)

    def logits(self, teacher: nn.Module) -> Tensor:
        """Return the teacher's logits, (views, images, classes)."""
        return torch.stack([predict(teacher, warp(self.split.images, w)) for w in self.warps])

    def label_objective(self) -> Objective:
        def objective(net: nn.Module, batch: Tensor) -> Tensor:
            _, images = self._draw(batch)
            return F.cross_entropy(net(images), self.split.labels[batch])

        return objective

    def distillation_objective(self, teacher_logits: Tensor, settings: Settings) -> Objective:
        def objective(net: nn.Module, batch: Tensor) -> Tensor:
            views, images = self._draw(batch)
            return distillation_loss(
                net(images),
                teacher_logits[views, batch],
                self.split.labels[batch],
                settings.temperature,
                settings.alpha,
            )

        return objective

    def _draw(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        views = torch.randint_like(batch, len(self.warps))
        return views, warp(self.split.images[batch], self.warps[views, batch])


def train_augmented_teacher(data: Data, settings: Settings, seed: int) -> TeacherNet:
    """Train a teacher on fresh warps, so that it is at home on any view."""
    split = data.train

    def objective(net: nn.Module, batch: Tensor) -> Tensor:
        images = warp(split.images[batch], random_warps(len(batch), split.device))
        return F.cross_entropy(net(images), split.labels[batch])

    torch.manual_seed(seed)
    teacher = TeacherNet(data.classes)
    train(teacher, objective, split, settings.scale_epochs(TEACHER_EPOCH_SHARE), seed, "teacher")
    return teacher
