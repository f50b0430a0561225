"""The reference experiment: a teacher, and the same student trained without it and with it.

Start here to see distillation whole; `train_nets` is the method.
"""

import copy
import sys
import time
from pathlib import Path

import torch
from torch import nn

from mnist_core.data import Mnist, Split
from mnist_core.nets import StudentNet, TeacherNet
from mnist_core.report import Results
from mnist_core.settings import Settings
from mnist_core.training import accuracy, distillation_objective, label_objective, train


def train_nets(split: Split, settings: Settings, seed: int) -> dict[str, nn.Module]:
    """Train one seed's teacher, plain student and distilled student."""
    torch.manual_seed(seed)
    teacher, normal = TeacherNet(), StudentNet()
    # With the same initial weights and batch order, the students differ only in their loss.
    distilled = copy.deepcopy(normal)

    on_labels = label_objective(split)
    train(teacher, on_labels, len(split), settings, seed, "teacher")
    train(normal, on_labels, len(split), settings, seed, "student_normal")
    on_soft_targets = distillation_objective(split, teacher, settings)
    train(distilled, on_soft_targets, len(split), settings, seed, "student_distill")
    return {"teacher": teacher, "student_normal": normal, "student_distill": distilled}


def run_reference(data: Mnist, settings: Settings, out: Path) -> Results:
    """Run every seed, and write the results and the first seed's checkpoints to `out`."""
    out.mkdir(parents=True, exist_ok=True)
    results = Results(settings)
    for seed in range(settings.seeds):
        start = time.perf_counter()
        nets = train_nets(data.train, settings, seed)
        scores = {name: accuracy(net, data.test) for name, net in nets.items()}
        results.add_seed(scores, time.perf_counter() - start)
        # The first seed, since keeping the best would be choosing on the test set.
        if seed == 0:
            for name, net in nets.items():
                results.parameters[name] = sum(weights.numel() for weights in net.parameters())
                # Given a path, torch reports a failed write as a RuntimeError with no file name.
                with (out / f"{name}.pt").open("wb") as file:
                    torch.save(net.state_dict(), file)
        # After every seed, so that an interrupted run keeps those it finished.
        results.save(out)
        summary = ", ".join(f"{name} {score:.2f}%" for name, score in scores.items())
        print(f"seed {seed}: {summary} ({results.seconds[-1]:.0f} s)", file=sys.stderr)
    return results
