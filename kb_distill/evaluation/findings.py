"""Says in words what an evaluation's figures show, and only what their intervals bear out."""

from collections.abc import Iterator
from typing import Any

from kb_distill.core.results import Figure

_WEAK_TEACHER = 60  # percent right, where search found the answer
_WEAK_SEARCH = 80  # percent of answers found
_UNSTEADY = 10  # percent of answers that change with a name
_FEW = 30  # questions


def findings(evaluation: dict[str, Any]) -> list[str]:
    return [*_teacher(evaluation), *_student(evaluation), *_skew(evaluation), *_caveats(evaluation)]


def weak_teacher(right: Figure | None) -> str | None:
    """`right` is over the questions whose answer search found, so that search is not to blame."""
    if right is None or right["value"] >= _WEAK_TEACHER:
        return None
    verdict = "is" if right["interval"][1] < _WEAK_TEACHER else "may be"
    return (
        f"The teacher {verdict} the weak link: shown a passage with the answer, it was right on "
        f"{right['value']:.0f}% of {right['of']} questions. The student learns from its answers, "
        "so ingest with a stronger --teacher."
    )


def _teacher(evaluation: dict[str, Any]) -> Iterator[str]:
    teacher, search = evaluation["routes"].get("teacher"), evaluation["search"]
    if teacher and (warning := weak_teacher(teacher["right_when_found"])):
        yield warning
    if search and search["interval"][1] < _WEAK_SEARCH:
        yield (
            f"Search found a passage with the answer for only {search['value']:.0f}% of the "
            "questions. Check that the answers are in the documents' own words, and with "
            "`kb-distill chunks` that the text was read well."
        )


def _student(evaluation: dict[str, Any]) -> Iterator[str]:
    before = "starter" if "student - starter" in evaluation["differences"] else "base"
    gain = evaluation["differences"].get(f"student - {before}")
    if not gain or evaluation["version"] == "starter":
        return
    low, high = gain["interval"]
    than = {"starter": "the starter", "base": "the base student"}[before]
    amount = f"{gain['value']:+.1f} F1 against {than} (95% interval {low} to {high})"
    if low > 0:
        yield f"The student learnt: {amount}."
    elif high < 0:
        yield f"Training made the student worse: {amount}. Look at the pairs: `kb-distill review`."
    else:
        yield f"These questions cannot tell whether the student learnt: {amount}."


def _skew(evaluation: dict[str, Any]) -> Iterator[str]:
    for route in ("teacher", "student"):
        if not (checks := evaluation["checks"].get(route)):
            continue
        for pole, other in (("yes", "no"), ("no", "yes")):
            lean, back = checks[f"{pole}_when_{other}"], checks[f"{other}_when_{pole}"]
            if lean and lean["interval"][0] > (back["value"] if back else 50):
                yield (
                    f'The {route} leans towards "{pole}": it said so on {lean["value"]:.0f}% of '
                    f'the {lean["of"]} questions whose answer is "{other}".'
                )
        if (swap := checks["name_swap"]) and swap["interval"][0] > _UNSTEADY:
            yield (
                f"The {route} changed {swap['value']:.0f}% of {swap['of']} answers when a name "
                "was swapped for another."
            )
        for check in ("typos", "lower_case"):
            if (loss := checks[check]) and loss["interval"][1] < 0:
                yield f"The {route} loses {-loss['value']:.0f} F1 with {check.replace('_', ' ')}."


def _caveats(evaluation: dict[str, Any]) -> Iterator[str]:
    if evaluation["source"] == "pairs":
        yield (
            "The teacher wrote these questions and their answers, so they cannot judge it, and "
            "they are easier than people's. `kb-distill eval QUESTIONS.jsonl` scores yours."
        )
    if trained := evaluation["trained_on"]:
        yield f"The student was trained on {trained} of these very questions, which flatters it."
    if evaluation["answerable"] < _FEW:
        yield f"With {evaluation['answerable']} answerable questions, the intervals are wide."
