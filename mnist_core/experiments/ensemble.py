"""Several teachers into one StudentNet, with augmentation that teachers and student both see.

The controls see the same views: one learns from the labels, and one from a single teacher.
"""

import torch
from matplotlib.figure import Figure

from mnist_core.augment import Views, train_augmented_teacher
from mnist_core.data import Data
from mnist_core.nets import StudentNet
from mnist_core.report import Outcome, Results, Run, new_plot
from mnist_core.settings import Settings
from mnist_core.training import percent_right, predict, train

TEACHERS = 3


def run_seed(data: Data, settings: Settings, seed: int) -> Outcome:
    seeds = range(TEACHERS * seed, TEACHERS * (seed + 1))
    teachers = [train_augmented_teacher(data, settings, own_seed) for own_seed in seeds]
    outcome = Outcome(
        controls={"student_single": "student_normal", "student_ensemble": "student_normal"}
    )
    outcome.add("teacher", teachers[0], data.test)
    # The mean of the logits is the geometric mean of the probabilities, at any temperature.
    votes = torch.stack([predict(teacher, data.test.images) for teacher in teachers])
    outcome.accuracies["ensemble"] = percent_right(votes.mean(dim=0), data.test.labels)

    views = Views(data.train, settings.epochs, seed)
    logits = torch.stack([views.logits(teacher) for teacher in teachers])
    objectives = {
        "student_normal": views.label_objective(),
        "student_single": views.distillation_objective(logits[0], settings),
        "student_ensemble": views.distillation_objective(logits.mean(dim=0), settings),
    }
    for name, objective in objectives.items():
        torch.manual_seed(seed)
        student = StudentNet(data.classes)
        train(student, objective, data.train, settings, seed, name)
        outcome.add(name, student, data.test)
    outcome.check_teacher("ensemble", "student_normal", seed)
    return outcome


class EnsembleResults(Results):
    def plots(self) -> dict[str, Figure]:
        figure, axes = new_plot()
        students = [name for name in self.accuracies if name.startswith("student")]
        self.draw_seeds(axes, [students, ["teacher", "ensemble"]])
        return {"accuracy": figure}


def run_experiment(data: Data, run: Run) -> Results:
    return EnsembleResults(run).collect(lambda seed: run_seed(data, run.settings, seed))
