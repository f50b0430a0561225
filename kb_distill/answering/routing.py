"""Decides who answers a question, or that nobody can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kb_distill.answering.choosing import Reading
from kb_distill.evaluation.measures import RIGHT, f1
from kb_distill.retrieval.search import Hit

# On the reranker's scale. Small language models answer nearly anything, from any passage, so it
# is the reranker that tells when the documents are silent.
IRRELEVANT = -5.0  # below this no model is asked
DOUBTFUL = -1.0  # below this one model's word is not enough
_SURE_ALONE = 0.6  # the confidence that stands in for a second opinion until there is a student
# The teacher is not calibrated on pairs, whose answers are its own. This is the default teacher's.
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
        shift = {"student": gate.shift, "teacher": TEACHER_SHIFT}.get(self.answered_by, 0.0)
        return self.reading.confidence(shift) if self.reading else 0.0


def cascade(
    hits: Sequence[Hit],
    student: Callable[[], Reading] | None,
    teacher: Callable[[], Reading],
    gate: Gate,
) -> Verdict:
    """The `auto` route. Each model is called only if its answer is needed."""
    relevance = max(hit.relevance for hit in hits)
    if relevance < IRRELEVANT:
        return Verdict("none", None, escalated=False)
    first = student() if student else None
    trust = first.confidence(gate.shift) if first and gate.threshold is not None else 0.0
    if trust and trust >= (gate.threshold or 0) and relevance >= DOUBTFUL:
        return Verdict("student", first, escalated=False)
    second = teacher()
    sureness = second.confidence(TEACHER_SHIFT)
    confirmed = f1(first.answer, second.answer) >= RIGHT if first else sureness >= _SURE_ALONE
    if not sureness or (relevance < DOUBTFUL and not confirmed):
        return Verdict("none", None, escalated=True)
    if trust > sureness:
        return Verdict("student", first, escalated=True)
    return Verdict("teacher", second, escalated=True)
