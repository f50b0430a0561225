"""Distil, prune channels and quantise to INT8, in every combination.

A name lists what was done to the student. `normal` ones learn from the labels alone, on the same
views and for as long as their `distill` twins.
"""

from dataclasses import asdict
from statistics import fmean, median

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from mnist_core.augment import Views, train_augmented_teacher
from mnist_core.data import Data
from mnist_core.measures import measure_cost
from mnist_core.nets import StudentNet, quantise
from mnist_core.report import Outcome, Results, Run, columns, new_plot
from mnist_core.settings import Settings
from mnist_core.training import predict, train

KEPT_CHANNELS = 8
RANKING_IMAGES = 2_000


def prune(student: StudentNet, images: Tensor, channels: int) -> StudentNet:
    """Return a student with only the `channels` that move its hidden layer most on `images`."""
    state = student.state_dict()
    width = len(state["0.bias"])
    hidden = state["4.weight"].unflatten(1, (width, -1))
    features = predict(nn.Sequential(*list(student)[:4]), images).unflatten(1, (width, -1))
    # (images, channels, hidden units): what each channel adds to each unit.
    effects = torch.einsum("icp,hcp->ich", features, hidden)
    mean = effects.mean(dim=0)
    ranking = (effects - mean).square().sum(dim=(0, 2)).argsort(descending=True)
    kept, dropped = ranking[:channels], ranking[channels:]
    state["0.weight"], state["0.bias"] = state["0.weight"][kept], state["0.bias"][kept]
    state["4.weight"] = hidden[:, kept].flatten(1)
    # The bias takes over what the dropped channels added on average.
    state["4.bias"] = state["4.bias"] + mean[dropped].sum(dim=0)
    pruned = StudentNet(len(state["6.bias"]), channels).to(images.device)
    pruned.load_state_dict(state)
    return pruned


def run_seed(data: Data, settings: Settings, seed: int) -> Outcome:
    teacher = train_augmented_teacher(data, settings, seed)
    views = Views(data.train, settings.epochs, seed)
    objectives = {
        "normal": views.label_objective(),
        "distill": views.distillation_objective(views.logits(teacher), settings),
    }
    sample = data.train.images[:: max(1, len(data.train) // RANKING_IMAGES)]
    outcome, test_on_cpu = Outcome(), data.test.to("cpu")
    outcome.add("teacher", teacher, data.test)
    for loss, objective in objectives.items():
        torch.manual_seed(seed)
        student = StudentNet(data.classes)
        train(student, objective, data.train, settings, seed, loss)
        pruned = prune(student, sample, KEPT_CHANNELS)
        train(pruned, objective, data.train, settings, seed, f"{loss}_pruned")
        for suffix, net in ("", student), ("_pruned", pruned):
            outcome.add(f"{loss}{suffix}", net, data.test)
            outcome.add(f"{loss}{suffix}_int8", quantise(net).cpu(), test_on_cpu)
    for suffix in "", "_int8", "_pruned", "_pruned_int8":
        outcome.controls[f"distill{suffix}"] = f"normal{suffix}"
    outcome.measures["cost"] = {
        name: asdict(measure_cost(net, test_on_cpu.images)) for name, net in outcome.nets.items()
    }
    outcome.check_teacher("teacher", "normal", seed)
    return outcome


class CompressResults(Results):
    def cost(self, name: str, measure: str) -> float:
        return median(costs[name][measure] for costs in self.measures["cost"])

    def sections(self) -> list[str]:
        rows = [["on one CPU thread", "kB on disk", "smaller by", "ms an image", "images/s"]]
        for name in self.accuracies:
            size = self.cost(name, "disk_bytes")
            rows.append(
                [
                    name,
                    f"{size / 1000:,.0f}",
                    f"{self.cost('teacher', 'disk_bytes') / size:.1f}x",
                    f"{self.cost(name, 'latency_ms'):.3f}",
                    f"{self.cost(name, 'images_per_second'):,.0f}",
                ]
            )
        return [columns(rows), *super().sections()]

    def plots(self) -> dict[str, Figure]:
        figure, axes = new_plot()
        sizes = {name: self.cost(name, "disk_bytes") / 1000 for name in self.accuracies}
        ticks = {}
        for kind in "teacher", "distill", "normal":
            names = [name for name in sizes if name.startswith(kind)]
            names.sort(key=lambda name: sizes[name])
            scores = [fmean(self.accuracies[name]) for name in names]
            axes.plot([sizes[name] for name in names], scores, "o-", label=kind)
            for name in names:
                ticks[sizes[name]] = "\n".join([f"{sizes[name]:,.0f}", *name.split("_")[1:]])
        axes.set(xscale="log", xlabel="kB on disk", ylabel=f"{self.run.scored_on} accuracy (%)")
        axes.set_xticks(list(ticks), ticks.values())
        axes.minorticks_off()
        axes.legend()
        return {"accuracy_by_size": figure}


def run_experiment(data: Data, run: Run) -> Results:
    return CompressResults(run).collect(lambda seed: run_seed(data, run.settings, seed))
