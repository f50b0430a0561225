"""The pictures that `mnist-core evaluate` draws."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from mnist_core.data import Split, brightness
from mnist_core.measures import Calibration
from mnist_core.report import new_figure, new_plot

TEMPERATURES = (1, 4, 10)
DISTURBANCES = {
    "noise": "noise (deviation)",
    "shift": "shift (pixels)",
    "rotation": "rotation (degrees)",
}
# Past this many classes, labels and counts would overprint.
MAX_LABELLED = 25
MAX_BARS = 10


def confusion(counts: Tensor, names: Sequence[str]) -> Figure:
    """Only errors are shaded, since the diagonal would drown them."""
    figure = new_figure(height=5.5)
    axes = figure.subplots()
    errors = counts.clone().fill_diagonal_(0).numpy()
    axes.imshow(errors, cmap="Reds", vmin=0, vmax=1.5 * errors.max() or 1)
    if len(names) <= MAX_LABELLED:
        for (row, column), count in np.ndenumerate(counts.numpy()):
            axes.text(column, row, str(count or ""), ha="center", va="center", fontsize="small")
        axes.set_xticks(range(len(names)), names, rotation=_slant(names), parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="answer", ylabel="true class")
    return figure


def calibration(calibrated: Calibration) -> Figure:
    figure, axes = new_plot()
    bins = calibrated.bins
    axes.plot([0, 100], [0, 100], "--", color="grey", label="perfect")
    axes.plot([b.confidence for b in bins], [b.accuracy for b in bins], "o-", label="this net")
    for b in bins:
        point = b.confidence, b.accuracy
        axes.annotate(f"{b.images}", point, (4, -10), textcoords="offset points", fontsize="small")
    axes.set(xlabel="confidence (%), with the number of images", ylabel="accuracy (%)")
    axes.set(title=f"Expected calibration error: {calibrated.expected_error:.2f} points")
    axes.legend(loc="upper left")
    return figure


def robustness(scores: dict[str, dict[float, float]]) -> Figure:
    figure = new_figure(8, 3)
    panels = figure.subplots(1, len(scores), sharey=True)
    for axes, (kind, curve) in zip(panels, scores.items(), strict=True):
        axes.plot(list(curve), list(curve.values()), "o-")
        axes.set(xlabel=DISTURBANCES[kind], xticks=list(curve))
        axes.grid(axis="y", alpha=0.3)
    panels[0].set(ylabel="accuracy (%)")
    return figure


def errors(
    worst: Split, answers: Tensor, teacher_logits: Tensor, names: Sequence[str], teacher: str
) -> Figure:
    """One column an error: the image, then the teacher's soft labels at each temperature."""
    figure = new_figure(2 + 1.3 * max(len(worst), 3), 5)
    if not len(worst):
        figure.suptitle("No errors on the test set")
        return figure
    figure.suptitle(
        f"Worst errors, with the soft labels of {teacher} (true class in green)", parse_math=False
    )
    grid = figure.subplots(1 + len(TEMPERATURES), len(worst), squeeze=False)
    for column, (top, *panels) in enumerate(grid.T):
        label, logits = int(worst.labels[column]), teacher_logits[column]
        top.imshow(brightness(worst.images[column, 0]).numpy(), cmap="gray", vmin=0, vmax=1)
        title = f"is {names[label]}\nread as {names[int(answers[column])]}"
        top.set_title(title, fontsize="medium", parse_math=False)
        top.set_axis_off()
        others = [rank for rank in logits.argsort(descending=True).tolist() if rank != label]
        shown = sorted([label, *others[: MAX_BARS - 1]])
        colours = ["C2" if each == label else "C0" for each in shown]
        for axes, temperature in zip(panels, TEMPERATURES, strict=True):
            soft = (logits / temperature).softmax(dim=0)[shown].tolist()
            axes.bar(range(len(shown)), soft, color=colours)
            axes.set(ylim=(0, 1), xticks=[], yticks=[] if column else [0, 1])
            axes.set(ylabel="" if column else f"T = {temperature}")
        ticks = [names[each] for each in shown]
        axes.set_xticks(
            range(len(shown)), ticks, rotation=_slant(names), fontsize="small", parse_math=False
        )
    return figure


def _slant(names: Sequence[str]) -> int:
    return 90 if max(map(len, names)) > 1 else 0
