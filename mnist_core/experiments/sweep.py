"""Temperature against alpha, and the gain against the number of images that the student sees.

The teacher sees every training image. The grid is scored on a validation split, and only its best
cell on the test set.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import torch
from matplotlib.figure import Figure

from mnist_core.data import Data
from mnist_core.nets import StudentNet
from mnist_core.reference import train_teacher
from mnist_core.report import Outcome, Results, Run, columns, new_figure, new_plot
from mnist_core.settings import Settings
from mnist_core.training import accuracy, distillation_objective, predict, train

TEMPERATURES = (1, 3, 4, 8, 10)
ALPHAS = (0, 0.3, 0.5, 0.7, 0.9)
SIZES = (300, 1_000, 3_000, 10_000)
# With every image, the cells differ by little more than the seeds do.
GRID_SIZE = 3_000


def run_seed(data: Data, settings: Settings, seed: int) -> Outcome:
    split, validation = data.train.hold_out()
    split = split[torch.randperm(len(split), generator=torch.Generator().manual_seed(seed))]
    teacher = train_teacher(split, data.classes, settings, seed)
    logits = predict(teacher, split.images)

    def student(size: int, temperature: float, alpha: float) -> StudentNet:
        cell = replace(settings, temperature=temperature, alpha=alpha)
        cell = cell.for_fewer_images(len(split) / size)
        torch.manual_seed(seed)
        net, seen = StudentNet(data.classes), split[:size]
        objective = distillation_objective(seen, logits, cell)
        train(net, objective, seen, cell, seed, f"{size} images, T {temperature}, alpha {alpha}")
        return net

    outcome = Outcome()
    outcome.add("teacher", teacher, data.test)
    sizes = [size for size in SIZES if size < len(split)] + [len(split)]
    plain = {size: student(size, 1, alpha=1) for size in sizes}
    for size in sizes:
        distilled = student(size, settings.temperature, settings.alpha)
        outcome.accuracies[f"normal_{size}"] = accuracy(plain[size], data.test)
        outcome.accuracies[f"distill_{size}"] = accuracy(distilled, data.test)
        outcome.controls[f"distill_{size}"] = f"normal_{size}"
    outcome.check_teacher("teacher", f"normal_{len(split)}", seed)

    size = min(GRID_SIZE, len(split))
    grid = {cell: student(size, *cell) for cell in product(TEMPERATURES, ALPHAS)}
    control = accuracy(plain[size], validation)
    gains = {cell: accuracy(net, validation) - control for cell, net in grid.items()}
    best = max(gains, key=lambda cell: gains[cell])
    outcome.add(f"best_{size}", grid[best], data.test)
    outcome.controls[f"best_{size}"] = f"normal_{size}"
    outcome.measures = {
        "sizes": sizes,
        "grid": [{"temperature": t, "alpha": a, "gain": gain} for (t, a), gain in gains.items()],
        "best_cell": {"temperature": best[0], "alpha": best[1], "images": size},
    }
    return outcome


class SweepResults(Results):
    @property
    def grid(self) -> np.ndarray:
        """The mean validation gain, (temperatures, alphas)."""
        gains = [[cell["gain"] for cell in cells] for cells in self.measures["grid"]]
        return np.mean(gains, axis=0).reshape(len(TEMPERATURES), len(ALPHAS))

    @property
    def grid_title(self) -> str:
        images = self.measures["best_cell"][0]["images"]
        return f"Gain on the validation split with {images:,} images (points)"

    def sections(self) -> list[str]:
        rows = [["", *(f"alpha {alpha}" for alpha in ALPHAS)]]
        for temperature, gains in zip(TEMPERATURES, self.grid, strict=True):
            rows.append([f"T {temperature}", *(f"{gain:+.2f}" for gain in gains)])
        return [*super().sections(), f"{self.grid_title}\n{columns(rows)}"]

    def plots(self) -> dict[str, Figure]:
        return {"heat_map": self._heat_map(), "gain_by_size": self._gain_by_size()}

    def _heat_map(self) -> Figure:
        figure = new_figure()
        axes = figure.subplots()
        # Wider than the data, so that the figures stay legible on the darkest cell.
        limit = 1.5 * abs(self.grid).max() or 1
        axes.imshow(self.grid, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
        for (row, column), gain in np.ndenumerate(self.grid):
            axes.text(column, row, f"{gain:+.2f}", ha="center", va="center")
        axes.set_xticks(range(len(ALPHAS)), map(str, ALPHAS))
        axes.set_yticks(range(len(TEMPERATURES)), map(str, TEMPERATURES))
        axes.set(xlabel="alpha (weight of the labels)", ylabel="temperature", title=self.grid_title)
        return figure

    def _gain_by_size(self) -> Figure:
        figure, axes = new_plot()
        sizes = self.measures["sizes"][0]
        gains = [self.gains[f"distill_{size}"] for size in sizes]
        axes.plot(sizes, [gain.mean for gain in gains], "o-", label="mean")
        seeds = axes.plot(sizes, [gain.per_seed for gain in gains], ".", color="grey")
        seeds[0].set_label("one seed")
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(xscale="log", xlabel="images that the student sees")
        axes.set(ylabel=f"gain in {self.run.scored_on} accuracy (points)")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.legend()
        return figure


def run_experiment(data: Data, run: Run) -> Results:
    return SweepResults(run).collect(lambda seed: run_seed(data, run.settings, seed))
