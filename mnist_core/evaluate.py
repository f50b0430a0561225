"""Examine one saved net on the test set."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from mnist_core.checkpoint import count_weights, load_net
from mnist_core.data import Data, Split, brightness
from mnist_core.measures import (
    BATCH_SIZE,
    Calibration,
    calibration,
    confusion_matrix,
    measure_cost,
    robustness,
    worst_errors,
)
from mnist_core.nets import Int8Linear
from mnist_core.report import columns, new_figure, new_plot, write_report
from mnist_core.training import device_name, percent_right, predict

WORST_ERRORS = 6
TEMPERATURES = (1, 4, 10)
DISTURBANCES = {
    "noise": "noise (deviation)",
    "shift": "shift (pixels)",
    "rotation": "rotation (degrees)",
}
# Past this many classes, labels and counts would overprint.
MAX_LABELLED = 25
MAX_BARS = 10


def run_evaluation(checkpoint: Path, teacher_path: Path | None, data: Data, out: Path) -> str:
    """Write results.json and the plots to `out`, and return the tables."""
    beside = checkpoint.parent / "teacher.pt"
    teacher_path = teacher_path or (beside if beside.is_file() else checkpoint)
    net, teacher = load_net(checkpoint, data.classes), load_net(teacher_path, data.classes)
    out.mkdir(parents=True, exist_ok=True)
    on_cpu = data.test.to("cpu")
    test = on_cpu if any(isinstance(layer, Int8Linear) for layer in net.modules()) else data.test
    logits, labels = predict(net.to(test.device), test.images).cpu(), on_cpu.labels
    confusion, calibrated = confusion_matrix(logits, labels), calibration(logits, labels)
    disturbed = robustness(net, test)
    worst = worst_errors(logits, labels, WORST_ERRORS)
    answers = logits[worst].argmax(dim=1)
    names, totals = data.class_names, confusion.sum(dim=1).tolist()
    record = {
        "net": type(net).__name__,
        "parameters": count_weights(net),
        "accuracy": percent_right(logits, labels),
        "by_class": {
            name: 100 * right / total if total else None
            for name, right, total in zip(names, confusion.diagonal().tolist(), totals, strict=True)
        },
        "confusion": confusion.tolist(),
        "calibration": asdict(calibrated),
        "robustness": disturbed,
        "cost": {**asdict(measure_cost(net, test.images)), "disk_bytes": checkpoint.stat().st_size},
        "worst_errors": [
            {"image": int(row), "label": names[labels[row]], "answer": names[answer]}
            for row, answer in zip(worst, answers, strict=True)
        ],
        "soft_labels_from": teacher_path.name,
        "device": device_name(test.device),
    }
    teacher_logits = predict(teacher, on_cpu.images[worst])
    figures = {
        "confusion": _plot_confusion(confusion, names),
        "calibration": _plot_calibration(calibrated),
        "robustness": _plot_robustness(disturbed),
        "worst_errors": _plot_errors(
            on_cpu[worst], answers, teacher_logits, names, teacher_path.name
        ),
    }
    write_report(out, record, figures)
    return _tables(record)


def _tables(record: dict[str, Any]) -> str:
    by_class = [["class", "accuracy", *record["by_class"]]]
    for (name, score), counts in zip(record["by_class"].items(), record["confusion"], strict=True):
        by_class.append([name, "none" if score is None else f"{score:.2f}%", *map(str, counts)])
    disturbed = [
        [DISTURBANCES[kind], *(f"{by:g}: {score:6.2f}%" for by, score in scores.items())]
        for kind, scores in record["robustness"].items()
    ]
    cost, calibrated = record["cost"], record["calibration"]
    return (
        f"{record['net']}, {record['parameters']:,} parameters: {record['accuracy']:.2f}%\n\n"
        f"Each class's images, by the answer given\n{columns(by_class)}\n\n"
        f"{columns(disturbed)}\n\n"
        f"Calibration: expected error {calibrated['expected_error']:.2f} points, "
        f"log loss {calibrated['log_loss']:.4f}\n"
        f"On one CPU thread: {cost['latency_ms']:.3f} ms an image, "
        f"{cost['images_per_second']:,.0f} images/s in batches of {BATCH_SIZE}\n"
        f"Memory: {cost['weight_bytes'] / 1000:,.0f} kB of weights and "
        f"{cost['activation_bytes'] / 1000:,.0f} kB of activations an image; "
        f"{cost['disk_bytes'] / 1000:,.0f} kB on disk"
    )


def _plot_confusion(counts: Tensor, names: Sequence[str]) -> Figure:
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


def _plot_calibration(calibrated: Calibration) -> Figure:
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


def _plot_robustness(scores: dict[str, dict[float, float]]) -> Figure:
    figure = new_figure(8, 3)
    panels = figure.subplots(1, len(scores), sharey=True)
    for axes, (kind, curve) in zip(panels, scores.items(), strict=True):
        axes.plot(list(curve), list(curve.values()), "o-")
        axes.set(xlabel=DISTURBANCES[kind], xticks=list(curve))
        axes.grid(axis="y", alpha=0.3)
    panels[0].set(ylabel="accuracy (%)")
    return figure


def _plot_errors(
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
