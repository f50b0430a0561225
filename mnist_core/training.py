"""The one training loop. An experiment chooses the net and the objective that it minimises."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from mnist_core import DataError, DivergenceError
from mnist_core.data import Split
from mnist_core.loss import distillation_loss
from mnist_core.settings import Settings

# (net, indices of a batch) -> mean loss. With indices, an objective can look up whatever it
# holds for each image; with the net, it can augment the images or read several outputs.
Objective = Callable[[Any, Tensor], Tensor]

# Images that a net is asked about at once.
PREDICTION_SIZE = {"cpu": 128, "cuda": 2048}
WARM_UP_SHARE = 0.1
LAST_EPOCHS = 3
# Reading the loss makes the program wait for the GPU, so it is not read at every step.
STEPS_BETWEEN_CHECKS = 100


def label_objective(split: Split) -> Objective:
    """Cross-entropy against the labels."""
    return lambda net, batch: F.cross_entropy(net(split.images[batch]), split.labels[batch])


def distillation_objective(split: Split, teacher_logits: Tensor, settings: Settings) -> Objective:
    """The distillation loss. Neither teacher nor images change, so one pass serves every epoch."""
    return lambda net, batch: distillation_loss(
        net(split.images[batch]),
        teacher_logits[batch],
        split.labels[batch],
        settings.temperature,
        settings.alpha,
    )


def train(
    net: nn.Module,
    objective: Objective,
    split: Split,
    settings: Settings,
    seed: int,
    name: str,
    test: Split | None = None,
) -> list[float]:
    """Move `net` to the device of `split`, and train it in place with Adam on shuffled batches.

    Batch order, dropout and augmentation depend on `seed` alone. `name` labels the progress bar.
    Returns the accuracy on `test`, if given, after each of the LAST_EPOCHS.
    """
    torch.manual_seed(seed)
    net.to(split.device).train()
    optimizer = torch.optim.AdamW(
        net.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    epoch_steps = math.ceil(len(split) / settings.batch_size)
    steps, scores = settings.epochs * epoch_steps, []
    batches = _batches(split, settings, seed)
    with tqdm(batches, name, steps, unit="batch", leave=False, disable=None) as progress:
        for step, batch in enumerate(progress, start=1):
            if settings.anneal:
                optimizer.param_groups[0]["lr"] = settings.learning_rate * _rate(step, steps)
            optimizer.zero_grad()
            loss = objective(net, batch)
            loss.backward()
            optimizer.step()
            if (step % STEPS_BETWEEN_CHECKS == 0 or step == steps) and not loss.isfinite():
                raise DivergenceError(f"The loss of {name} became {loss.item()}.")
            if test and step in range(steps, 0, -epoch_steps)[:LAST_EPOCHS]:
                scores.append(accuracy(net, test))
                net.train()
    net.eval()
    return scores


@torch.no_grad()
def predict(net: nn.Module, images: Tensor) -> Tensor:
    """Put `net` in eval mode and return its logits, (n, classes)."""
    net.eval()
    return torch.cat([net(batch) for batch in images.split(PREDICTION_SIZE[images.device.type])])


def accuracy(net: nn.Module, split: Split) -> float:
    """Return the percentage of `split` that `net` gets right."""
    return percent_right(predict(net, split.images), split.labels)


def percent_right(logits: Tensor, labels: Tensor) -> float:
    return 100 * int((logits.argmax(dim=1) == labels).sum()) / len(labels)


def _batches(split: Split, settings: Settings, seed: int) -> Iterator[Tensor]:
    # Its own generator, so that dropout's draws cannot change the order.
    shuffler = torch.Generator().manual_seed(seed)
    for _ in range(settings.epochs):
        order = torch.randperm(len(split), generator=shuffler)
        yield from order.to(split.device, non_blocking=True).split(settings.batch_size)


def _rate(step: int, steps: int) -> float:
    """The share of the full learning rate: a straight line up, and a longer one down."""
    done = (step - 0.5) / steps
    return min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))


def pick_device(choice: str) -> torch.device:
    """Turn auto, cpu or cuda into a device, set up so that a seed gives the same run each time."""
    if choice == "cpu" or (choice == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise DataError(
            "PyTorch finds no CUDA GPU. Pass --device cpu, or install a driver and a CUDA build."
        )
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
