"""The reference experiment: a teacher, and the same student trained without it and with it.

Start here to see distillation whole; `train_teacher` and `train_students` are the method.
"""

from dataclasses import asdict
from statistics import fmean
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from mnist_core.data import Data, Split
from mnist_core.nets import StudentNet, TeacherNet
from mnist_core.report import Outcome, Results, Run, new_figure
from mnist_core.settings import Settings
from mnist_core.training import LAST_EPOCHS, distillation_objective, label_objective, predict, train

FEW_IMAGES = 1_000


def train_teacher(split: Split, classes: int, settings: Settings, seed: int) -> TeacherNet:
    torch.manual_seed(seed)
    teacher = TeacherNet(classes)
    train(teacher, label_objective(split), split, settings, seed, "teacher")
    return teacher


def train_students(
    split: Split, teacher_logits: Tensor, test: Split, settings: Settings, seed: int
) -> Outcome:
    """With the same initial weights and batch order, the two students differ only in their loss."""
    objectives = {
        "normal": label_objective(split),
        "distill": distillation_objective(split, teacher_logits, settings),
    }
    outcome, means = Outcome(), {}
    for loss, objective in objectives.items():
        torch.manual_seed(seed)
        name, student = f"student_{loss}", StudentNet(classes=teacher_logits.shape[1])
        scores = train(student, objective, split, settings, seed, name, test)
        outcome.nets[name], outcome.accuracies[name] = student, scores[-1]
        # The learning rate never falls, so the last step alone is as noisy as the gain is large.
        means[f"last_epochs_{loss}"] = fmean(scores)
    outcome.accuracies |= means
    return outcome


def compare_students(
    split: Split, teacher_logits: Tensor, test: Split, settings: Settings, seed: int
) -> Outcome:
    """Train a pair on all the images, and a pair on so few that the labels leave more to teach."""
    outcome = train_students(split, teacher_logits, test, settings, seed)
    pairs = ["student", "last_epochs"]
    if len(split) > FEW_IMAGES:
        torch.manual_seed(seed)
        rows = torch.randperm(len(split))[:FEW_IMAGES]
        longer = settings.for_fewer_images(len(split) / FEW_IMAGES)
        few = train_students(split[rows], teacher_logits[rows], test, longer, seed)
        for loss in "normal", "distill":
            outcome.accuracies[f"few_images_{loss}"] = few.accuracies[f"student_{loss}"]
        pairs.append("few_images")
    outcome.controls = {f"{pair}_distill": f"{pair}_normal" for pair in pairs}
    return outcome


def run_experiment(data: Data, run: Run) -> Results:
    def run_seed(seed: int) -> Outcome:
        teacher = train_teacher(data.train, data.classes, run.settings, seed)
        logits = predict(teacher, data.train.images)
        outcome = compare_students(data.train, logits, data.test, run.settings, seed)
        outcome.add("teacher", teacher, data.test)
        outcome.check_teacher("teacher", "student_normal", seed)
        return outcome

    return ReferenceResults(run).collect(run_seed)


class ReferenceResults(Results):
    """The recipe's own figure is the gain after the last step."""

    def sections(self) -> list[str]:
        last = min(LAST_EPOCHS, self.run.settings.epochs)
        titles = {
            "student_distill": "Gain from distillation",
            "last_epochs_distill": f"  averaged over the last {last} epoch(s)",
            "few_images_distill": f"  when the students see only {FEW_IMAGES:,} images",
        }
        return ["\n".join(f"{titles[name]}: {gain}" for name, gain in self.gains.items())]

    def plots(self) -> dict[str, Figure]:
        # A panel for each pair, since the gain on few images would flatten the others.
        figure, controls = new_figure(8), self.outcomes[0].controls
        panels = figure.subplots(1, len(controls))
        for axes, (method, control) in zip(panels, controls.items(), strict=True):
            self.draw_seeds(axes, [[control, method]])
            axes.set(title=f"Gain: {self.gains[method].mean:+.2f} points")
        return {"accuracy": figure}

    def record(self) -> dict[str, Any]:
        return {**super().record(), "gain": asdict(self.gains["student_distill"])}
