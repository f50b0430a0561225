"""Decides who answers a question, or that nobody can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kb_distill.answering.choosing import Reading, pool
from kb_distill.evaluation.measures import RIGHT, f1
from kb_distill.retrieval.search import Hit

# On the reranker's scale. Small language models answer nearly anything, from any passage, so it
# is the reranker that tells when the documents are silent.
IRRELEVANT = -5.0  # below this no model is asked
DOUBTFUL = -1.0  # below this one model's word is not enough
_SENTENCE_LUCK = 1.0  # what the best of several sentences gains by chance
_SURE_ALONE = 0.6  # the confidence that stands in for a second opinion until there is a student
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


def best_relevance(hits: Sequence[Hit]) -> float:
    """A chunk about several things can hide from the reranker the one sentence that answers."""
    whole = max(hit.relevance for hit in hits)
    if whole >= DOUBTFUL:
        return whole
    return max(whole, *(sentence.relevance - _SENTENCE_LUCK for sentence in hits[0].sentences))


def cascade(
    hits: Sequence[Hit],
    student: Callable[[], Reading] | None,
    teacher: Callable[[], Reading],
    gate: Gate,
) -> Verdict:
    """The `auto` route. Each model is called only if its answer is needed."""
    relevance = best_relevance(hits)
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
    joint = pool(first, second) if first and trust else second
    return Verdict("teacher" if second.proposed(joint.answer) else "student", joint, escalated=True)
