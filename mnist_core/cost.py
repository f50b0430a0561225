"""What a net costs to keep and to run, always on one CPU thread so that figures compare."""

import copy
import statistics
import time
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mnist_core.checkpoint import serialise

BATCH_SIZE = 64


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
