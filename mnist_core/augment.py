"""Turn, scale and shift images. A warp is a (2, 3) affine matrix, one for each image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_core.data import Data, Split
from mnist_core.loss import distillation_loss
from mnist_core.nets import TeacherNet
from mnist_core.settings import Settings
from mnist_core.training import Objective, predict, train

MAX_DEGREES = 10.0
MAX_SCALING = 0.1
MAX_SHIFT = 2.0
MAX_VIEWS = 12
# A teacher's step costs four of a student's.
TEACHER_EPOCH_SHARE = 0.25


def make_warps(degrees: Tensor, scale: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """Return (n, 2, 3) warps from four (n,) tensors. Shifts are in pixels."""
    cos, sin = degrees.deg2rad().cos() / scale, degrees.deg2rad().sin() / scale
    # A warp says where to read each pixel from, on an image that spans -1 to 1.
    return torch.stack([cos, -sin, -right / 14, sin, cos, -down / 14], dim=1).view(-1, 2, 3)


def random_warps(count: int, device: torch.device) -> Tensor:
    turn, scale, right, down = torch.empty(4, count, device=device).uniform_(-1, 1)
    return make_warps(
        MAX_DEGREES * turn, 1 + MAX_SCALING * scale, MAX_SHIFT * right, MAX_SHIFT * down
    )


def warp(images: Tensor, warps: Tensor) -> Tensor:
    """Apply one warp to each image. The border fills the gaps, whatever the background is."""
    grid = F.affine_grid(warps, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def shift(images: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """Move each image by its own whole number of pixels, without blurring it."""
    span = torch.arange(28, device=images.device)
    rows, columns = ((span - by[:, None]).clamp(0, 27) for by in (down, right))
    sources = 28 * rows[:, :, None] + columns[:, None, :]
    return images.flatten(1).gather(1, sources.flatten(1)).view_as(images)


def jitter(images: Tensor, pixels: int) -> Tensor:
    """Move each image at random by up to `pixels` in each direction."""
    return shift(
        images, *torch.randint(-pixels, pixels + 1, (2, len(images)), device=images.device)
    )


class Views:
    """Augmentation that teacher and student both see.

    A soft target holds only for the very image that the teacher saw, but running the teacher at
    every step costs more than training the student. So each image gets a fixed set of warps, its
    views, the teacher scores each view once, and the student draws among them.
    """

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
