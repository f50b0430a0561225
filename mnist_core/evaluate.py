"""Examine one saved net on the test set."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mnist_core import evaluation_plots as plots
from mnist_core.checkpoint import count_weights, load_net
from mnist_core.cost import BATCH_SIZE, measure_cost
from mnist_core.data import Data
from mnist_core.device import device_name
from mnist_core.int8 import Int8Linear
from mnist_core.measures import calibration, confusion_matrix, robustness, worst_errors
from mnist_core.report import columns, write_report
from mnist_core.training import percent_right, predict

WORST_ERRORS = 6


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
        "confusion": plots.confusion(confusion, names),
        "calibration": plots.calibration(calibrated),
        "robustness": plots.robustness(disturbed),
        "worst_errors": plots.errors(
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
        [plots.DISTURBANCES[kind], *(f"{by:g}: {score:6.2f}%" for by, score in scores.items())]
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
