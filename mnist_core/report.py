"""The reference experiment's results, as a table, as results.json and as a plot."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from mnist_core.gain import Gain, paired_gain
from mnist_core.settings import Settings


@dataclass
class Results:
    """Test accuracies in percent by net, and seconds, each with one value a finished seed."""

    settings: Settings
    accuracies: dict[str, list[float]] = field(default_factory=dict)
    parameters: dict[str, int] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)

    def add_seed(self, scores: dict[str, float], seconds: float) -> None:
        for name, score in scores.items():
            self.accuracies.setdefault(name, []).append(score)
        self.seconds.append(seconds)

    @property
    def gain(self) -> Gain:
        return paired_gain(self.accuracies["student_distill"], self.accuracies["student_normal"])

    @property
    def notes(self) -> list[str]:
        """What a reader should know before trusting the gain."""
        pairs = zip(self.accuracies["teacher"], self.accuracies["student_normal"], strict=True)
        return [
            f"The teacher of seed {seed} ({teacher:.2f}%) is worse than the plain student "
            f"({student:.2f}%), so it may have little to teach. Train for more --epochs."
            for seed, (teacher, student) in enumerate(pairs)
            if teacher < student
        ]

    def table(self) -> str:
        lines = [f"{'net':<16}{'parameters':>11}{'accuracy':>10}  by seed"]
        for name, scores in self.accuracies.items():
            by_seed = " ".join(f"{score:.2f}" for score in scores)
            lines.append(f"{name:<16}{self.parameters[name]:>11,}{fmean(scores):>9.2f}%  {by_seed}")
        lines += ["", f"Gain from distillation: {self.gain}"]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])

    def plot(self) -> Figure:
        """One line a seed, so that the pairing can be seen."""
        figure = Figure(figsize=(6.4, 4), dpi=120, layout="constrained")
        axes = figure.subplots()
        names = ["student_normal", "student_distill", "teacher"]
        for seed in range(len(self.seconds)):
            scores = [self.accuracies[name][seed] for name in names]
            axes.plot(names, scores, marker="o", label=f"seed {seed}")
        axes.set(ylabel="test accuracy (%)", title=f"Gain: {self.gain}")
        axes.margins(x=0.15)
        axes.grid(axis="y", alpha=0.3)
        axes.legend()
        return figure

    def save(self, out: Path) -> None:
        record = {
            **self.accuracies,
            "gain": asdict(self.gain),
            "notes": self.notes,
            "parameters": self.parameters,
            "seconds": self.seconds,
            "settings": asdict(self.settings),
        }
        (out / "results.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        self.plot().savefig(out / "accuracy.png")
