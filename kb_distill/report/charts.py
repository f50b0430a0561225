"""Lays out the page's plots. The template draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kb_distill.store.versions import Training

LEFT, RIGHT, TOP, BOTTOM = 50, 424, 12, 222  # the plotting area, in a box of 440 by 268
_MOST_POINTS = 300

Point = tuple[float, float]


@dataclass
class Chart:
    """Both axes start at 0. Shapes are kept in the drawing's coordinates, each with its class."""

    title: str
    caption: str
    x_label: str
    y_label: str
    x_end: float = 100
    y_end: float = 100
    lines: list[tuple[str, str]] = field(default_factory=list)
    dots: list[tuple[str, Point, str]] = field(default_factory=list)  # with a tooltip

    def place(self, x: float, y: float) -> Point:
        across, up = (RIGHT - LEFT) * x / self.x_end, (BOTTOM - TOP) * y / self.y_end
        return round(LEFT + across, 1), round(BOTTOM - up, 1)

    def line(self, kind: str, points: Sequence[Point]) -> None:
        thinned = [*points[: -1 : 1 + len(points) // _MOST_POINTS], points[-1]]
        self.lines.append((kind, " ".join("{},{}".format(*self.place(*p)) for p in thinned)))

    @property
    def x_ticks(self) -> list[tuple[str, float]]:
        return [(f"{x:g}", self.place(x, 0)[0]) for x in _ticks(self.x_end)]

    @property
    def y_ticks(self) -> list[tuple[str, float]]:
        return [(f"{y:g}", self.place(0, y)[1]) for y in _ticks(self.y_end)]


def error_chart(evaluation: dict[str, Any]) -> Chart | None:
    if not (points := [(point["share"], point["error"]) for point in evaluation["curve"]]):
        return None
    chart = Chart(
        "Error against student share",
        "A lower threshold lets the student answer more, and be wrong more often.",
        "Student share, %",
        "Unaided answers that are wrong, %",
        y_end=_round_end(max(20, *(error for _, error in points))),
    )
    chart.line("main", points)
    cascade = evaluation["cascade"]
    if cascade and cascade["right_unaided"]:
        share, error = cascade["student_share"]["value"], 100 - cascade["right_unaided"]["value"]
        tooltip = f"Share {share:.0f}%, error {error:.0f}%"
        chart.dots.append(("mark", chart.place(share, error), tooltip))
        chart.caption += " The dot is this version's threshold."
    return chart


def reliability_chart(evaluation: dict[str, Any]) -> Chart | None:
    if not evaluation["reliability"]:
        return None
    chart = Chart(
        "Reliability",
        "On the diagonal, the student is right as often as it expects. Bars are 95% intervals.",
        "The student's confidence, %",
        "Answers that are right, %",
    )
    chart.line("guide", [(0, 0), (100, 100)])
    for group in evaluation["reliability"]:
        x, right = 100 * group["confidence"], group["right"]
        chart.line("faint", [(x, y) for y in right["interval"]])
        tooltip = f"{right['value']:.0f}% of {right['of']} answers"
        chart.dots.append(("main", chart.place(x, right["value"]), tooltip))
    return chart


def loss_chart(title: str, training: Training) -> Chart | None:
    if not (losses := [loss for loss in training.get("losses", []) if math.isfinite(loss)]):
        return None
    method = f"at alpha {training['alpha']:g} and T {training['temperature']:g}"
    if training.get("soft_examples") == 0:
        method = "on the teacher's text alone, since it gave no usable log-probabilities"
    chart = Chart(
        title,
        f"{training['examples']} examples for {training['epochs']:g} epochs, {method}. "
        "The dark line is a moving mean.",
        "Step",
        "Loss",
        _round_end(max(len(losses), 5)),
        _round_end(max(*losses, 0.01)),
    )
    span = 1 + len(losses) // 20
    windows = (losses[max(0, step - span) : step + span + 1] for step in range(len(losses)))
    chart.line("faint", list(enumerate(losses, 1)))
    chart.line("main", [(step, sum(w) / len(w)) for step, w in enumerate(windows, 1)])
    return chart


def _tick_step(end: float) -> float:
    power = 10 ** math.floor(math.log10(end / 5))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5.001 >= end)


def _round_end(most: float) -> float:
    return math.ceil(most / _tick_step(most)) * _tick_step(most)


def _ticks(end: float) -> list[float]:
    step = _tick_step(end)
    return [step * number for number in range(int(end / step + 1e-6) + 1)]
