"""Self-distillation: a net's deepest exit teaches its shallower ones as they train together.

The control is the same net, from the same weights, with every exit trained on the labels alone.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from mnist_core.data import Data, Split
from mnist_core.loss import distillation_loss
from mnist_core.nets import ExitNet
from mnist_core.report import Outcome, Results, Run
from mnist_core.settings import Settings
from mnist_core.training import Objective, accuracy, train


def exits_objective(split: Split, settings: Settings) -> Objective:
    """Cross-entropy at the deepest exit, and the distillation loss against it at the others."""

    def objective(net: ExitNet, batch: Tensor) -> Tensor:
        *shallow, deepest = net.every_exit(split.images[batch])
        labels = split.labels[batch]
        return F.cross_entropy(deepest, labels) + sum(
            distillation_loss(logits, deepest, labels, settings.temperature, settings.alpha)
            for logits in shallow
        )

    return objective


def run_seed(data: Data, settings: Settings, seed: int) -> Outcome:
    nets = {}
    for name, alpha in ("untaught", 1.0), ("taught", settings.alpha):
        torch.manual_seed(seed)
        nets[name] = ExitNet(data.classes)
        objective = exits_objective(data.train, replace(settings, alpha=alpha))
        train(nets[name], objective, data.train, settings, seed, name)
    outcome = Outcome()
    for depth in range(1, len(nets["taught"].blocks) + 1):
        for name, net in nets.items():
            outcome.accuracies[f"exit{depth}_{name}"] = accuracy(net.up_to(depth), data.test)
        outcome.controls[f"exit{depth}_taught"] = f"exit{depth}_untaught"
    outcome.nets.update(nets)
    outcome.check_teacher(f"exit{depth}_taught", "exit1_untaught", seed)
    return outcome


def run_experiment(data: Data, run: Run) -> Results:
    return Results(run).collect(lambda seed: run_seed(data, run.settings, seed))
