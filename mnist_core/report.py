"""Repeat an experiment over seeds, and give its results as a table, results.json and plots."""

import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats
from torch import nn

from mnist_core.checkpoint import count_weights, serialise
from mnist_core.data import Split
from mnist_core.settings import Settings
from mnist_core.training import accuracy


@dataclass(frozen=True)
class Gain:
    """Differences in points of accuracy. One seed gives no interval."""

    per_seed: list[float]
    mean: float
    interval_95: tuple[float, float] | None

    def __str__(self) -> str:
        if self.interval_95 is None:
            return f"{self.mean:+.2f} points (one seed, so no interval)"
        low, high = self.interval_95
        return (
            f"{self.mean:+.2f} points "
            f"(95% interval {low:+.2f} to {high:+.2f}, {len(self.per_seed)} seeds)"
        )


def paired_gain(method: Sequence[float], control: Sequence[float]) -> Gain:
    """Return the mean of method − control, with its 95% t-interval."""
    differences = [ours - theirs for ours, theirs in zip(method, control, strict=True)]
    seeds, mean = len(differences), fmean(differences)
    if seeds == 1:
        return Gain(differences, mean, None)
    standard_error = stdev(differences) / math.sqrt(seeds)
    margin = float(stats.t.ppf(0.975, seeds - 1)) * standard_error
    return Gain(differences, mean, (mean - margin, mean + margin))


@dataclass
class Outcome:
    """One seed's results, each by name.

    Attributes:
        accuracies: in percent.
        controls: what each method is compared with.
        nets: those to save.
        measures: anything else for results.json.
        notes: what a reader should know before trusting the rest.
    """

    accuracies: dict[str, float] = field(default_factory=dict)
    controls: dict[str, str] = field(default_factory=dict)
    nets: dict[str, nn.Module] = field(default_factory=dict)
    measures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, net: nn.Module, test: Split) -> None:
        self.nets[name] = net
        self.accuracies[name] = accuracy(net, test)

    def check_teacher(self, teacher: str, student: str, seed: int) -> None:
        taught, plain = self.accuracies[teacher], self.accuracies[student]
        if taught < plain:
            self.notes.append(
                f"The {teacher} of seed {seed} ({taught:.2f}%) is worse than the plain student "
                f"({plain:.2f}%), so it may have little to teach. Train for more --epochs."
            )


@dataclass
class Run:
    """What the command line asked for. `scored_on` is test or validation."""

    settings: Settings
    out: Path
    device: str = "cpu"
    scored_on: str = "test"


class Results:
    """The seeds finished so far. An experiment with more to show extends the table or the plots."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.outcomes: list[Outcome] = []
        self.seconds: list[float] = []

    def collect(self, run_seed: Callable[[int], Outcome]) -> Results:
        """Run every seed. An interrupted run keeps those that it finished."""
        for seed in range(self.run.settings.seeds):
            start = time.perf_counter()
            self.outcomes.append(run_seed(seed))
            self.seconds.append(time.perf_counter() - start)
            # The first seed, since keeping the best would be choosing on the test set.
            if seed == 0:
                self.save_first_seed()
            write_report(self.run.out, self.record(), self.plots())
            scores = ", ".join(f"{name} {s[-1]:.2f}%" for name, s in self.accuracies.items())
            print(f"seed {seed}: {scores} ({self.seconds[-1]:.0f} s)", file=sys.stderr)
        return self

    def save_first_seed(self) -> None:
        for name, net in self.outcomes[0].nets.items():
            (self.run.out / f"{name}.pt").write_bytes(serialise(net))

    @property
    def accuracies(self) -> dict[str, list[float]]:
        names = self.outcomes[0].accuracies
        return {name: [outcome.accuracies[name] for outcome in self.outcomes] for name in names}

    @property
    def measures(self) -> dict[str, list[Any]]:
        names = self.outcomes[0].measures
        return {name: [outcome.measures[name] for outcome in self.outcomes] for name in names}

    @property
    def parameters(self) -> dict[str, int]:
        return {name: count_weights(net) for name, net in self.outcomes[0].nets.items()}

    @property
    def gains(self) -> dict[str, Gain]:
        return {
            method: paired_gain(self.accuracies[method], self.accuracies[control])
            for method, control in self.outcomes[0].controls.items()
        }

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for outcome in self.outcomes for note in outcome.notes))

    def table(self) -> str:
        rows = [["net", "parameters", f"{self.run.scored_on} accuracy", "by seed"]]
        for name in sorted(self.accuracies, key=lambda name: name != "teacher"):
            scores = self.accuracies[name]
            size = f"{self.parameters[name]:,}" if name in self.parameters else ""
            by_seed = " ".join(f"{score:.2f}" for score in scores)
            rows.append([name, size, f"{fmean(scores):.2f}%", by_seed])
        notes = "\n".join(f"Note: {note}" for note in self.notes)
        return "\n\n".join(filter(None, [columns(rows), *self.sections(), notes]))

    def sections(self) -> list[str]:
        """The paragraphs under the table of accuracies."""
        controls = self.outcomes[0].controls
        return ["\n".join(f"{name} over {controls[name]}: {g}" for name, g in self.gains.items())]

    def plots(self) -> dict[str, Figure]:
        figure, axes = new_plot()
        pairs = [[control, method] for method, control in self.outcomes[0].controls.items()]
        self.draw_seeds(axes, pairs)
        return {"accuracy": figure}

    def draw_seeds(self, axes: Axes, groups: list[list[str]]) -> None:
        """One line a seed through each group of nets, so that the pairing can be seen."""
        for seed, outcome in enumerate(self.outcomes):
            for names in groups:
                ticks = [name.replace("_", "\n") for name in names]
                scores = [outcome.accuracies[name] for name in names]
                label = f"seed {seed}" if names is groups[0] else None
                axes.plot(ticks, scores, "o-", color=f"C{seed}", label=label)
        axes.set(ylabel=f"{self.run.scored_on} accuracy (%)")
        axes.margins(x=0.1)
        axes.legend()

    def record(self) -> dict[str, Any]:
        controls = self.outcomes[0].controls
        return {
            **self.accuracies,
            "gains": {
                name: {"over": controls[name], **asdict(g)} for name, g in self.gains.items()
            },
            **self.measures,
            "notes": self.notes,
            "parameters": self.parameters,
            "seconds": self.seconds,
            "settings": asdict(self.run.settings),
            "device": self.run.device,
            "scored_on": self.run.scored_on,
        }


def columns(rows: list[list[str]]) -> str:
    """Lay out a table with names on the left and figures aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])
        for name, *cells in rows
    )


def new_figure(width: float = 6.4, height: float = 4) -> Figure:
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def new_plot() -> tuple[Figure, Axes]:
    figure = new_figure()
    axes = figure.subplots()
    axes.grid(axis="y", alpha=0.3)
    return figure, axes


def write_report(out: Path, record: dict[str, Any], plots: dict[str, Figure]) -> None:
    (out / "results.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    for name, figure in plots.items():
        figure.savefig(out / f"{name}.png")
