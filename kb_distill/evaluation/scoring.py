"""Turns records into an evaluation's figures."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from kb_distill.core.results import Figure
from kb_distill.core.statistics import auroc, difference, rate
from kb_distill.evaluation.records import Record
from kb_distill.text.squad import words

_COMPARED = (
    ("student", "starter"),
    ("student", "base"),
    ("student", "teacher"),
    ("auto", "teacher"),
    ("teacher", "base"),
)
_GROUPINGS: dict[str, Callable[[Record], str]] = {
    "labelled": lambda record: "labelled" if record.labelled else "not labelled",
    "kind": lambda record: record.kind,
    "document": lambda record: record.doc,
    "section": lambda record: ", ".join(filter(None, [record.doc, record.section])),
}
_POLES = {"yes": "yes", "是": "yes", "是 的": "yes", "no": "no", "否": "no", "不 是": "no"}
_BINS = 5
_DECLINING = ("auto", "written")


def score(records: Sequence[Record], routes: Sequence[str]) -> dict[str, Any]:
    answerable = [record for record in records if record.answers]
    return {
        "questions": len(records),
        "answerable": len(answerable),
        "search": rate(record.found for record in answerable if not _gold_pole(record)),
        "routes": {route: _route(records, route) for route in routes},
        "cascade": _cascade(records) if "auto" in routes else None,
        "differences": {
            f"{a} - {b}": difference([[r.attempts[a].f1 - r.attempts[b].f1 for r in answerable]])
            for a, b in _COMPARED
            if a in routes and b in routes
        },
        "by": {name: _groups(answerable, key, routes) for name, key in _GROUPINGS.items()},
        "checks": {route: _checks(answerable, route) for route in routes},
        "curve": _curve(records) if "student" in routes else [],
        "reliability": _reliability(answerable) if "student" in routes else [],
    }


def _route(records: Sequence[Record], route: str) -> dict[str, Any]:
    answerable = [record for record in records if record.answers]
    scored = [record.attempts[route] for record in answerable]
    # A forced route never declines, so an unanswerable question tells nothing about it.
    asked = [record.attempts[route] for record in records] if route in _DECLINING else scored
    given = [attempt for attempt in asked if attempt.answer is not None]
    seconds = [attempt.seconds for attempt in asked]
    return {
        "f1": rate(attempt.f1 for attempt in scored),
        "exact": rate(attempt.exact for attempt in scored),
        "right": rate(attempt.right for attempt in scored),
        "right_when_found": rate(r.attempts[route].right for r in answerable if r.found),
        "reply_f1": rate(attempt.reply_f1 for attempt in scored),
        "holds_answer": rate(attempt.holds_answer for attempt in scored),
        "points": rate(made for attempt in scored for made in attempt.points),
        "words": round(float(np.mean([a.words for a in given])), 1) if given else None,
        "wrong_phrases": rate(a.form == "phrase" and not a.right for a in asked),
        "forms": dict(Counter(attempt.form for attempt in given)),
        "auroc": auroc([a.confidence for a in given], [a.right for a in given]),
        "median_seconds": round(float(np.median(seconds)), 2) if seconds else None,
        "p95_seconds": round(float(np.percentile(seconds, 95)), 2) if seconds else None,
        "per_minute": round(60 * len(seconds) / sum(seconds), 1) if seconds else None,
    }


def _cascade(records: Sequence[Record]) -> dict[str, Figure | None]:
    answerable = [record.attempts["auto"] for record in records if record.answers]
    others = [record.attempts["auto"] for record in records if not record.answers]
    unaided = [a for a in answerable + others if a.answer is not None and not a.escalated]
    return {
        "student_share": rate(a.answer is not None and not a.escalated for a in answerable),
        "right_unaided": rate(attempt.right for attempt in unaided),
        "declined_unanswerable": rate(attempt.answer is None for attempt in others),
        "declined_answerable": rate(attempt.answer is None for attempt in answerable),
    }


def _groups(
    records: Sequence[Record], key: Callable[[Record], str], routes: Sequence[str]
) -> list[dict[str, Any]]:
    """The largest first."""
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return [
        {
            "name": name,
            "questions": len(members),
            "f1": {route: rate(r.attempts[route].f1 for r in members) for route in routes},
        }
        for name, members in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))
    ]


def _checks(records: Sequence[Record], route: str) -> dict[str, Figure | None]:
    def loss(check: str) -> Figure | None:
        tried = [record for record in records if check in record.checks]
        return difference([[r.checks[check][route].f1 - r.attempts[route].f1 for r in tried]])

    def says(pole: str, gold: str) -> Figure | None:
        asked = [record.attempts[route] for record in records if _gold_pole(record) == gold]
        return rate(_pole(attempt.answer) == pole for attempt in asked)

    # These were scored against the route's own first answer.
    swapped = [record.checks.get("name_swap", {}).get(route) for record in records]
    return {
        "typos": loss("typos"),
        "lower_case": loss("lower_case"),
        "name_swap": rate(not attempt.right for attempt in swapped if attempt),
        "yes_when_no": says("yes", "no"),
        "no_when_yes": says("no", "yes"),
    }


def _curve(records: Sequence[Record]) -> list[dict[str, float]]:
    """The student's share, and the error of its phrases, at each threshold from the highest."""

    def confidence(record: Record) -> float:
        return record.attempts["student"].confidence

    answerable = sum(bool(record.answers) for record in records)
    settled = sum(bool(record.answers) and record.unaided == "quote" for record in records)
    ranked = sorted((r for r in records if r.unaided == "answer"), key=confidence, reverse=True)
    points, given, wrong = [], 0, 0
    for threshold, tied in groupby(ranked if answerable else [], key=confidence):
        for record in tied:
            given += 1
            settled += bool(record.answers)
            wrong += not record.attempts["student"].right
        share, error = round(100 * settled / answerable, 1), round(100 * wrong / given, 1)
        points.append({"threshold": threshold, "share": share, "error": error})
    return points


def _reliability(records: Sequence[Record]) -> list[dict[str, Any]]:
    bins = defaultdict(list)
    for attempt in (record.attempts["student"] for record in records):
        bins[min(int(attempt.confidence * _BINS), _BINS - 1)].append(attempt)
    return [
        {
            "confidence": round(sum(a.confidence for a in attempts) / len(attempts), 3),
            "right": rate(attempt.right for attempt in attempts),
        }
        for _, attempts in sorted(bins.items())
    ]


def _pole(answer: str | None) -> str | None:
    return _POLES.get(" ".join(words(answer or "")))


def _gold_pole(record: Record) -> str | None:
    return next(filter(None, map(_pole, record.answers)), None)
