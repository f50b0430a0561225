"""An evaluation's figures as tables of text, for the page and for the terminal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

ROUTE_NAMES = {
    "base": "Base",
    "starter": "Starter",
    "student": "Student",
    "teacher": "Teacher",
    "auto": "Cascade",
    "written": "Written",
}
CASCADE_NAMES = {
    "student_share": "Settled without the teacher",
    "right_unaided": "Right, of the student's unaided answers",
    "declined_unanswerable": "Unanswerable questions declined",
    "declined_answerable": "Answerable questions declined",
}
_GROUPINGS = {
    "labelled": "F1 by whether the top passage was labelled",
    "kind": "F1 by kind of question",
    "document": "F1 by document",
    "section": "F1 by section",
}


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # such as the interval


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[tuple[Cell, list[Cell]]]  # each with its label


def percent(figure: dict[str, Any] | None, unit: str = "") -> Cell:
    if figure is None:
        return Cell("-")
    return Cell(f"{figure['value']:.1f}{unit}", "{:.0f} to {:.0f}".format(*figure["interval"]))


def change(figure: dict[str, Any] | None) -> Cell:
    if figure is None:
        return Cell("-")
    return Cell(f"{figure['value']:+.1f}", "{:+.0f} to {:+.0f}".format(*figure["interval"]))


def route_table(evaluation: dict[str, Any]) -> Table:
    def number(form: str) -> Callable[[float | None], Cell]:
        return lambda value: Cell("-" if value is None else format(value, form))

    rows: dict[str, tuple[str, Callable[..., Cell]]] = {
        "f1": ("F1", percent),
        "exact": ("Exact match", percent),
        "wrong_phrases": ("Wrong phrases", percent),
        "reply_f1": ("F1 of the reply", percent),
        "holds_answer": ("Answer inside the reply", percent),
        "points": ("Points in the reply", percent),
        "words": ("Words in a reply", number(".0f")),
        "auroc": ("Confidence, AUROC", number(".2f")),
        "median_seconds": ("Seconds, median", number(".2f")),
        "p95_seconds": ("Seconds, 95th percentile", number(".2f")),
        "per_minute": ("Answers a minute", number(".0f")),
        "memory_gb": ("Memory, GB", number(".1f")),
    }
    routes = _routes(evaluation)
    return Table(
        "Every route",
        list(routes.values()),
        [
            (Cell(label), list(map(show, figures)))
            for key, (label, show) in rows.items()
            for figures in [[evaluation["routes"][route][key] for route in routes]]
            if any(figure is not None for figure in figures)
        ],
    )


def cascade_table(evaluation: dict[str, Any]) -> Table:
    figures = {name: (evaluation["cascade"] or {}).get(key) for key, name in CASCADE_NAMES.items()}
    figures["Answer among the passages that search found"] = evaluation["search"]
    rows = [(Cell(name, f"of {f['of']}"), [percent(f, "%")]) for name, f in figures.items() if f]
    return Table("The cascade and search", [""], rows)


def difference_table(evaluation: dict[str, Any]) -> Table:
    rows = [
        (Cell(f"{ROUTE_NAMES[a]} against {ROUTE_NAMES[b].lower()}"), [change(figure)])
        for name, figure in evaluation["differences"].items()
        for a, b in [name.split(" - ")]
        if figure
    ]
    return Table("Differences in F1, question by question", [""], rows)


def check_table(evaluation: dict[str, Any]) -> Table:
    def share(figure: dict[str, Any] | None) -> Cell:
        return percent(figure, "%")

    checks: dict[str, tuple[str, Callable[..., Cell]]] = {
        "typos": ("F1 with typos", change),
        "lower_case": ("F1 in lower case", change),
        "name_swap": ("Changed by a swapped name", share),
        "yes_when_no": ('"Yes" where it is no', share),
        "no_when_yes": ('"No" where it is yes', share),
    }
    routes, rows = _routes(evaluation), []
    for key, (label, show) in checks.items():
        figures = [evaluation["checks"][route][key] for route in routes]
        if counts := [figure["of"] for figure in figures if figure]:
            rows.append((Cell(label, f"of {max(counts)}"), list(map(show, figures))))
    return Table("Robustness and skew", list(routes.values()), rows)


def group_tables(evaluation: dict[str, Any]) -> list[Table]:
    routes = _routes(evaluation)
    return [
        Table(
            title,
            list(routes.values()),
            [
                (Cell(g["name"], f"of {g['questions']}"), [percent(g["f1"][r]) for r in routes])
                for g in evaluation["by"][key]
            ],
        )
        for key, title in _GROUPINGS.items()
    ]


def describe(evaluation: dict[str, Any]) -> str:
    count = evaluation["questions"]
    if evaluation["source"] == "pairs":
        return f"{count} pairs from chunks held out of training"
    return f"{count} of your questions, {evaluation['answerable']} of them answerable"


def _routes(evaluation: dict[str, Any]) -> dict[str, str]:
    return {route: name for route, name in ROUTE_NAMES.items() if route in evaluation["routes"]}
