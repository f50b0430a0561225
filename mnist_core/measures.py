"""How a net errs: by class, in its confidence, and on disturbed images."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_core.augment import make_warps, shift, warp
from mnist_core.data import Split, brightness, normalise
from mnist_core.training import accuracy

CONFIDENCE_BINS = 15
NOISE_DEVIATIONS = (0, 0.1, 0.2, 0.3, 0.5)
SHIFT_PIXELS = (0, 1, 2, 3, 4)
ROTATION_DEGREES = (0, 10, 20, 30, 45)


@dataclass(frozen=True)
class Bin:
    """Images of like confidence: their number, mean confidence and accuracy, in percent."""

    images: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Calibration:
    """`expected_error` is the mean gap between confidence and accuracy, in points."""

    expected_error: float
    log_loss: float
    bins: list[Bin]


def confusion_matrix(logits: Tensor, labels: Tensor) -> Tensor:
    """Count the images by true class (rows) and answer (columns)."""
    classes = logits.shape[1]
    cells = labels * classes + logits.argmax(dim=1)
    return cells.bincount(minlength=classes**2).view(classes, classes)


def calibration(logits: Tensor, labels: Tensor) -> Calibration:
    confidence, answers = logits.softmax(dim=1).max(dim=1)
    right = (answers == labels).float()
    places = (confidence * CONFIDENCE_BINS).long().clamp(max=CONFIDENCE_BINS - 1)
    bins = [
        Bin(int(held.sum()), 100 * float(confidence[held].mean()), 100 * float(right[held].mean()))
        for held in (places == place for place in places.unique())
    ]
    gaps = sum(each.images * abs(each.confidence - each.accuracy) for each in bins)
    return Calibration(gaps / len(labels), float(F.cross_entropy(logits, labels)), bins)


def robustness(net: nn.Module, split: Split) -> dict[str, dict[float, float]]:
    """Return the accuracy at each strength of each disturbance, the same for every net."""
    images, turns = split.images, torch.arange(len(split), device=split.device)
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0)).to(split.device)
    # The images take turns to go right, down, left and up, and to rotate each way.
    right, down = torch.tensor([[1, 0, -1, 0], [0, 1, 0, -1]], device=split.device)[:, turns % 4]
    sign, zero = 1.0 - 2 * (turns % 2), torch.zeros(len(split), device=split.device)

    def score(disturbed: Tensor) -> float:
        return accuracy(net, Split(disturbed, split.labels))

    return {
        "noise": {
            deviation: score(normalise((brightness(images) + deviation * noise).clamp(0, 1)))
            for deviation in NOISE_DEVIATIONS
        },
        "shift": {by: score(shift(images, by * right, by * down)) for by in SHIFT_PIXELS},
        "rotation": {
            degrees: score(warp(images, make_warps(degrees * sign, zero + 1, zero, zero)))
            for degrees in ROTATION_DEGREES
        },
    }


def worst_errors(logits: Tensor, labels: Tensor, count: int) -> Tensor:
    """Return the rows of the errors that give the true class the least probability."""
    order = F.cross_entropy(logits, labels, reduction="none").argsort(descending=True)
    return order[(logits.argmax(dim=1) != labels)[order]][:count]
