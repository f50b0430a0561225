"""Decides who answers a question, or that nobody can."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kb_distill.answering.choosing import Reading, pool
from kb_distill.retrieval.search import Hit

# Small models answer nearly anything, from any passage. So the less that search found, the surer
# an answer has to be: its log-odds must reach _BAR, less these for each unit of the best hit's.
_BAR, _RELEVANCE, _COVERAGE = 3.0, 0.3, 6.0
_OUT_OF_REACH = 1.5  # at such a bar no model is asked
# The teacher is not calibrated on pairs, whose answers are its own. This suits the default one,
# alone or with the student.
TEACHER_SHIFT = 0.4


@dataclass(frozen=True)
class Gate:
    """When a student is believed."""

    shift: float = 0.0  # turns a reading's log-odds into a confidence
    threshold: float | None = None  # the least confidence at which it answers; None for never


@dataclass(frozen=True)
class Verdict:
    answered_by: str
    reading: Reading | None
    escalated: bool

    def confidence(self, gate: Gate) -> float:
        own = gate.shift if self.answered_by == "student" else 0.0
        shift = TEACHER_SHIFT if self.escalated else own
        return self.reading.confidence(shift) if self.reading else 0.0


def least_log_odds(hits: Sequence[Hit]) -> float:
    """Below this a reading is taken for a guess about something that the documents don't say."""
    relevance, coverage = max(h.relevance for h in hits), max(h.coverage for h in hits)
    return _BAR - _RELEVANCE * relevance - _COVERAGE * coverage


def cascade(
    hits: Sequence[Hit],
    student: Callable[[], Reading] | None,
    teacher: Callable[[], Reading],
    gate: Gate,
) -> Verdict:
    """The `auto` route. Each model is called only if its answer is needed."""
    bar = least_log_odds(hits)
    if bar > _OUT_OF_REACH:
        return Verdict("none", None, escalated=False)
    first = None
    if student and gate.threshold is not None:
        first = student()
        if first.log_odds >= bar and first.confidence(gate.shift) >= gate.threshold:
            return Verdict("student", first, escalated=False)
    second = teacher()
    joint = pool(first, second) if first else second
    if second.log_odds == -math.inf or joint.log_odds < bar:
        return Verdict("none", None, escalated=True)
    return Verdict("teacher" if second.proposed(joint.answer) else "student", joint, escalated=True)
