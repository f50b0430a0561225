"""How a net errs (by class, in its confidence, on disturbed images) and what it costs to run."""

import copy
import statistics
import time
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_core.augment import make_warps, shift, warp
from mnist_core.checkpoint import serialise
from mnist_core.data import Split, brightness, normalise
from mnist_core.training import accuracy

CONFIDENCE_BINS = 15
NOISE_DEVIATIONS = (0, 0.1, 0.2, 0.3, 0.5)
SHIFT_PIXELS = (0, 1, 2, 3, 4)
ROTATION_DEGREES = (0, 10, 20, 30, 45)
BATCH_SIZE = 64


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


@dataclass(frozen=True)
class Cost:
    """Latency is for one image and throughput for batches of BATCH_SIZE; both are medians.

    `activation_bytes` is the most that any one layer reads and writes for one image.
    """

    disk_bytes: int
    weight_bytes: int
    activation_bytes: int
    latency_ms: float
    images_per_second: float


@torch.no_grad()
def measure_cost(net: nn.Module, images: Tensor) -> Cost:
    """Always on one CPU thread, so that figures compare."""
    net = copy.deepcopy(net).cpu().eval()
    batch = images[:BATCH_SIZE].cpu()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        latency = _median_seconds(net, batch[:1], calls=200)
        batch_seconds = _median_seconds(net, batch, calls=20)
    finally:
        torch.set_num_threads(threads)
    return Cost(
        disk_bytes=len(serialise(net)),
        weight_bytes=sum(value.nbytes for value in net.state_dict().values()),
        activation_bytes=_activation_bytes(net, batch[:1]),
        latency_ms=1000 * latency,
        images_per_second=len(batch) / batch_seconds,
    )


def _median_seconds(net: nn.Module, images: Tensor, calls: int) -> float:
    seconds = []
    for _ in range(calls):
        start = time.perf_counter()
        net(images)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _activation_bytes(net: nn.Module, image: Tensor) -> int:
    sizes: list[int] = []
    for layer in net.modules():
        if not any(True for _ in layer.children()):
            layer.register_forward_hook(lambda _, x, y: sizes.append(x[0].nbytes + y.nbytes))
    net(image)
    return max(sizes)
