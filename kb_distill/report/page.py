"""Gathers what the page shows, and fills in its template."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from kb_distill.evaluation.records import Attempt
from kb_distill.report import charts, coverage, tables
from kb_distill.report.tables import ROUTE_NAMES, Cell
from kb_distill.store import Store
from kb_distill.store.evaluations import load_evaluation, state_of
from kb_distill.store.versions import Version, find_version

_WORST = 15


def render(store: Store, version_name: str | None, evaluation: dict[str, Any] | None = None) -> str:
    """The page for a version, or for the active one, from `evaluation` or else the stored one."""
    with store.transaction(write=False):
        name, version = find_version(store, version_name)
        evaluation = evaluation or load_evaluation(store.folder, name)
        stale = evaluation is not None and evaluation["state"] != state_of(store)
        strips, drops, kept = coverage.strips(store), store.drops(), len(store.pairs())
    plots = [
        evaluation and charts.error_chart(evaluation),
        evaluation and charts.reliability_chart(evaluation),
        charts.loss_chart("Training", version.training),
        charts.loss_chart("Closed-book training", version.training.get("closed_book", {})),
    ]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source, style = (
        (files("kb_distill.report") / file).read_text(encoding="utf-8")
        for file in ("page.html.jinja", "page.css")
    )
    page = environment.from_string(source).render(
        style=style,
        name=name,
        version=version,
        evaluation=evaluation,
        stale=stale,
        headlines=_headlines(evaluation) if evaluation else _scorecard(version),
        tables=tables,
        area=charts,
        charts=list(filter(None, plots)),
        strips=strips,
        states=coverage.STATES,
        drops=drops,
        kept=kept,
        worst=_worst(evaluation) if evaluation else [],
    )
    # A question file can hold half of a surrogate pair, which no encoding takes.
    return page.encode("utf-8", "replace").decode("utf-8")


def _headlines(evaluation: dict[str, Any]) -> dict[str, Cell]:
    cards = {
        f"{ROUTE_NAMES[route]} F1": tables.percent(figures["f1"])
        for route in ("student", "teacher", "auto")
        if (figures := evaluation["routes"].get(route)) and figures["f1"]
    }
    for key, label in {"student_share": "Student share", "right_unaided": "Right unaided"}.items():
        if figure := (evaluation["cascade"] or {}).get(key):
            cards[label] = tables.percent(figure, "%")
    return cards


def _scorecard(version: Version) -> dict[str, Cell]:
    card: Mapping[str, Any] = version.scorecard or {}
    names = {
        role: f"{role.capitalize()} F1"
        for role in ("base", "starter", "student", "teacher", "cascade")
    }
    return {
        label: Cell(f"{card[key]:.1f}", f"on {card['questions']} held-out pairs")
        for key, label in names.items()
        if key in card
    }


def _worst(evaluation: dict[str, Any]) -> list[dict[str, Any]]:
    """Wrong answers as a user would get them, the surest first: those mislead the most."""
    route = next(
        r
        for r in ("auto", "student", "teacher", "starter", "base", "written")
        if r in evaluation["routes"]
    )
    wrong = [
        record | attempt
        for record in evaluation["records"]
        if (attempt := record["attempts"].get(route))
        and not Attempt(**attempt).right
        and (record["answers"] or (route == "auto" and attempt["answer"] is not None))
    ]
    return sorted(wrong, key=lambda record: -record["confidence"])[:_WORST]
