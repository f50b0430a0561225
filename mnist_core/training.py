"""The one training loop. An experiment chooses the net and the objective that it minimises."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from mnist_core.data import Split
from mnist_core.loss import distillation_loss
from mnist_core.settings import Settings

# (net, indices of a batch) -> mean loss. With indices, an objective can look up whatever it
# holds for each image; with the net, it can augment the images or read several outputs.
Objective = Callable[[nn.Module, Tensor], Tensor]

# Images that go through a net at once. For a whole batch of 256, the teacher's activations are so
# large that the allocator hands them back to the system, and every step faults them in again.
SLICE_SIZE = 64


class DivergenceError(Exception):
    """The loss stopped being a finite number."""


def label_objective(split: Split) -> Objective:
    """Cross-entropy against the labels."""
    return lambda net, batch: F.cross_entropy(net(split.images[batch]), split.labels[batch])


def distillation_objective(split: Split, teacher: nn.Module, settings: Settings) -> Objective:
    """The distillation loss against a frozen teacher."""
    # Neither the teacher nor the images change, so one pass serves every epoch.
    teacher_logits = predict(teacher, split.images)
    return lambda net, batch: distillation_loss(
        net(split.images[batch]),
        teacher_logits[batch],
        split.labels[batch],
        settings.temperature,
        settings.alpha,
    )


def train(
    net: nn.Module, objective: Objective, examples: int, settings: Settings, seed: int, name: str
) -> None:
    """Train `net` in place with Adam, on shuffled batches of range(examples).

    A batch's gradient is summed over slices, so `objective` must be a mean over its images.
    The order of the batches depends on `seed` alone. `name` labels the progress bar.
    """
    optimizer = torch.optim.Adam(net.parameters(), lr=settings.learning_rate, fused=True)
    # Its own generator, so that dropout's draws cannot change the order.
    shuffler = torch.Generator().manual_seed(seed)
    steps = settings.epochs * math.ceil(examples / settings.batch_size)
    net.train()
    with tqdm(total=steps, desc=name, unit="batch", leave=False, disable=None) as progress:
        for _ in range(settings.epochs):
            for batch in torch.randperm(examples, generator=shuffler).split(settings.batch_size):
                optimizer.zero_grad()
                for part in batch.split(SLICE_SIZE):
                    loss = objective(net, part) * len(part) / len(batch)
                    if not loss.isfinite():
                        raise DivergenceError(f"The loss of {name} became {loss.item()}.")
                    loss.backward()
                optimizer.step()
                progress.update()
    net.eval()


@torch.no_grad()
def predict(net: nn.Module, images: Tensor) -> Tensor:
    """Put `net` in eval mode and return its logits, (n, classes)."""
    net.eval()
    return torch.cat([net(batch) for batch in images.split(SLICE_SIZE)])


def accuracy(net: nn.Module, split: Split) -> float:
    """Return the percentage of `split` that `net` gets right."""
    right = predict(net, split.images).argmax(dim=1) == split.labels
    return 100 * int(right.sum()) / len(split)
