"""The MNIST experiment of Hinton, Vinyals and Dean (2015), arXiv:1503.02531, section 3.

A 2x1200 teacher with dropout and jitter teaches a 2x800 student that has neither. Then another
student learns from a set with no 3 in it, and its bias for that class is raised.
"""

import copy
from dataclasses import replace
from statistics import fmean

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor, nn

from mnist_core import DataError
from mnist_core.augment import jitter
from mnist_core.data import Data, Split
from mnist_core.nets import DenseNet
from mnist_core.report import Outcome, Results, Run, columns, new_plot
from mnist_core.settings import Settings
from mnist_core.training import (
    Objective,
    distillation_objective,
    label_objective,
    percent_right,
    predict,
    train,
)

TEACHER_WIDTH, STUDENT_WIDTH = 1200, 800
DROPOUT = (0.1, 0.2)
JITTER_PIXELS = 2
TEACHER_EPOCH_SHARE = 1.5
# In the place of the paper's limit on the weights' norms.
TEACHER_WEIGHT_DECAY = 0.05
UNSEEN = 3
BIASES = [step / 4 for step in range(121)]
# Errors in MNIST's 10,000 test images: in all, and on its 1,010 threes.
PAPER = {
    "teacher": (67, None),
    "student_normal": (146, None),
    "student_distill": (74, None),
    "unseen": (206, 133),
    "unseen_biased": (109, 14),
}


def train_teacher(data: Data, settings: Settings, seed: int) -> DenseNet:
    def objective(net: nn.Module, batch: Tensor) -> Tensor:
        images = jitter(data.train.images[batch], JITTER_PIXELS)
        return F.cross_entropy(net(images), data.train.labels[batch])

    torch.manual_seed(seed)
    teacher = DenseNet(data.classes, TEACHER_WIDTH, DROPOUT)
    settings = replace(settings, weight_decay=TEACHER_WEIGHT_DECAY)
    train(
        teacher, objective, data.train, settings.scale_epochs(TEACHER_EPOCH_SHARE), seed, "teacher"
    )
    return teacher


def choose_bias(logits: Tensor, labels: Tensor) -> float:
    """Return the least rise in the unseen class's logit that gets the most of `labels` right."""
    unseen = torch.arange(logits.shape[1], device=logits.device) == UNSEEN
    return max(BIASES, key=lambda bias: percent_right(logits + bias * unseen, labels))


def run_seed(data: Data, settings: Settings, seed: int) -> Outcome:
    outcome = Outcome(controls={"student_distill": "student_normal", "unseen_biased": "unseen"})
    errors = outcome.measures["errors"] = {}

    def report(name: str, net: nn.Module) -> None:
        outcome.add(name, net, data.test)
        missed = data.test.labels[predict(net, data.test.images).argmax(dim=1) != data.test.labels]
        on_unseen, of = int((missed == UNSEEN).sum()), int((data.test.labels == UNSEEN).sum())
        errors[name] = {"all": len(missed), "unseen": on_unseen, "unseen_images": of}

    def student(name: str, objective: Objective, split: Split) -> DenseNet:
        torch.manual_seed(seed)
        net = DenseNet(data.classes, STUDENT_WIDTH)
        train(net, objective, split, settings, seed, name)
        report(name, net)
        return net

    transfer, validation = data.train.hold_out()
    transfer = transfer[transfer.labels != UNSEEN]
    teacher = train_teacher(data, settings, seed)
    report("teacher", teacher)

    def taught(split: Split) -> Objective:
        return distillation_objective(split, predict(teacher, split.images), settings)

    student("student_normal", label_objective(data.train), data.train)
    student("student_distill", taught(data.train), data.train)
    biased = copy.deepcopy(student("unseen", taught(transfer), transfer))
    bias = choose_bias(predict(biased, validation.images), validation.labels)
    biased.state_dict()["8.bias"][UNSEEN] += bias
    report("unseen_biased", biased)
    outcome.measures["bias"] = bias
    outcome.check_teacher("teacher", "student_normal", seed)
    return outcome


class HintonResults(Results):
    def errors(self, name: str, kind: str) -> list[int]:
        return [errors[name][kind] for errors in self.measures["errors"]]

    def sections(self) -> list[str]:
        rows = [["", "errors", "paper", "on the unseen class", "paper", "right on that class"]]
        for name, (paper_all, paper_unseen) in PAPER.items():
            missed = fmean(self.errors(name, "unseen"))
            right = 1 - missed / self.errors(name, "unseen_images")[0]
            rows.append(
                [
                    *(name, f"{fmean(self.errors(name, 'all')):.1f}", str(paper_all)),
                    *(f"{missed:.1f}", str(paper_unseen or ""), f"{right:.1%}"),
                ]
            )
        biases = " ".join(f"{bias:+g}" for bias in self.measures["bias"])
        return [
            f"{columns(rows)}\nThe paper's errors are in MNIST's 10,000 test images.",
            f"Bias for the unseen class, chosen on the validation split: {biases}",
            *super().sections(),
        ]

    def plots(self) -> dict[str, Figure]:
        figure, axes = new_plot()
        here = [fmean(self.errors(name, "all")) for name in PAPER]
        paper = [errors for errors, _ in PAPER.values()]
        for offset, label, errors in (-0.2, "here", here), (0.2, "paper, on MNIST", paper):
            bars = axes.bar([x + offset for x in range(len(PAPER))], errors, 0.4, label=label)
            axes.bar_label(bars, fmt="%.0f")
        axes.set_xticks(range(len(PAPER)), [name.replace("_", "\n") for name in PAPER])
        axes.set(ylabel=f"{self.run.scored_on} errors", axisbelow=True)
        axes.legend()
        return {"errors": figure}


def run_experiment(data: Data, run: Run) -> Results:
    if not (data.test.labels == UNSEEN).any():
        raise DataError(
            "hinton hides the fourth class from a student, and there are no images of it to "
            "score. Pass --data with four or more classes."
        )
    return HintonResults(run).collect(lambda seed: run_seed(data, run.settings, seed))
