"""The reference experiment: a teacher, and the same student trained without it and with it.

Start here to see distillation whole; `train_nets` and `train_students` are the method.
"""

import copy
from dataclasses import asdict
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from mnist_core.data import Data, Split
from mnist_core.nets import StudentNet, TeacherNet
from mnist_core.report import Outcome, Results, Run, new_plot
from mnist_core.settings import Settings
from mnist_core.training import distillation_objective, label_objective, predict, train


def train_nets(data: Data, settings: Settings, seed: int) -> dict[str, nn.Module]:
    """Train one seed's teacher, plain student and distilled student."""
    torch.manual_seed(seed)
    teacher = TeacherNet(data.classes)
    train(teacher, label_objective(data.train), data.train, settings, seed, "teacher")
    teacher_logits = predict(teacher, data.train.images)
    return {"teacher": teacher, **train_students(data.train, teacher_logits, settings, seed)}


def train_students(
    split: Split, teacher_logits: Tensor, settings: Settings, seed: int
) -> dict[str, nn.Module]:
    """With the same initial weights and batch order, the two students differ only in their loss."""
    torch.manual_seed(seed)
    normal = StudentNet(classes=teacher_logits.shape[1])
    distilled = copy.deepcopy(normal)
    train(normal, label_objective(split), split, settings, seed, "student_normal")
    on_soft_targets = distillation_objective(split, teacher_logits, settings)
    train(distilled, on_soft_targets, split, settings, seed, "student_distill")
    return {"student_normal": normal, "student_distill": distilled}


def score_nets(nets: dict[str, nn.Module], test: Split) -> Outcome:
    outcome = Outcome(controls={"student_distill": "student_normal"})
    for name, net in nets.items():
        outcome.add(name, net, test)
    return outcome


def run_experiment(data: Data, run: Run) -> Results:
    def run_seed(seed: int) -> Outcome:
        outcome = score_nets(train_nets(data, run.settings, seed), data.test)
        outcome.check_teacher("teacher", "student_normal", seed)
        return outcome

    return ReferenceResults(run).collect(run_seed)


class ReferenceResults(Results):
    """Results with one comparison, which is the gain."""

    def sections(self) -> list[str]:
        return [f"Gain from distillation: {self.gains['student_distill']}"]

    def plots(self) -> dict[str, Figure]:
        figure, axes = new_plot()
        self.draw_seeds(axes, [sorted(self.accuracies, key=lambda name: name == "teacher")])
        axes.set(title=f"Gain: {self.gains['student_distill']}")
        return {"accuracy": figure}

    def record(self) -> dict[str, Any]:
        return {**super().record(), "gain": asdict(self.gains["student_distill"])}
