"""Online distillation: a small and a large net start untrained and teach each other.

The controls are the same two nets, from the same weights, each trained alone.
"""

import copy

import torch
from torch import Tensor, nn

from mnist_core.data import Data, Split
from mnist_core.loss import distillation_loss
from mnist_core.nets import StudentNet, TeacherNet
from mnist_core.report import Outcome, Results, Run
from mnist_core.settings import Settings
from mnist_core.training import Objective, label_objective, train


def mutual_objective(split: Split, settings: Settings) -> Objective:
    """Each net's distillation loss, with the other as its teacher."""

    def objective(pair: nn.ModuleDict, batch: Tensor) -> Tensor:
        first, second = (net(split.images[batch]) for net in pair.values())
        rest = split.labels[batch], settings.temperature, settings.alpha
        # No gradient flows into a teacher's logits, so each net follows its own term alone.
        return distillation_loss(first, second, *rest) + distillation_loss(second, first, *rest)

    return objective


def run_seed(data: Data, settings: Settings, seed: int) -> Outcome:
    torch.manual_seed(seed)
    pair = nn.ModuleDict({"small": StudentNet(data.classes), "large": TeacherNet(data.classes)})
    controls = copy.deepcopy(pair)
    train(pair, mutual_objective(data.train, settings), data.train, settings, seed, "mutual")
    outcome = Outcome()
    for name, alone in controls.items():
        train(alone, label_objective(data.train), data.train, settings, seed, f"{name}_alone")
        outcome.add(f"{name}_alone", alone, data.test)
        outcome.add(f"{name}_mutual", pair[name], data.test)
        outcome.controls[f"{name}_mutual"] = f"{name}_alone"
    return outcome


def run_experiment(data: Data, run: Run) -> Results:
    return Results(run).collect(lambda seed: run_seed(data, run.settings, seed))
