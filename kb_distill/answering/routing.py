"""Decides who answers a question, or that nobody can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kb_distill.answering.choosing import Reading, logit, pool, probability
from kb_distill.core.policy import POLICY, Policy
from kb_distill.retrieval.search import Hit

_SUREST = 0.001  # a model is never believed to be surer than this


@dataclass(frozen=True)
class Gate:
    """When a student is believed."""

    shift: float = 0.0  # turns a reading's log-odds into a confidence
    threshold: float | None = None  # the least confidence at which it answers; None for never
    policy: Policy = POLICY


@dataclass(frozen=True)
class Verdict:
    answered_by: str
    reading: Reading | None  # None if declined
    escalated: bool

    def confidence(self, gate: Gate) -> float:
        own = gate.shift if self.answered_by in ("student", "starter") else 0.0
        shift = gate.policy.teacher_shift if self.escalated else own
        return self.reading.confidence(shift) if self.reading else 0.0


def best_relevance(hits: Sequence[Hit], policy: Policy = POLICY) -> float:
    """A chunk about several things can hide from the reranker the one sentence that answers."""
    whole = max(hit.relevance for hit in hits)
    if whole >= policy.doubtful:
        return whole
    return max(
        whole, *(sentence.relevance - policy.sentence_luck for sentence in hits[0].sentences)
    )


def most_doubt(relevance: float, policy: Policy) -> float:
    """How likely the teacher may find "not in the passage" before the question is declined."""
    return probability(relevance / policy.silence)


def coverage(relevance: float, silent: float, policy: Policy) -> float:
    """How well the passages answer, to the reranker and the student together."""
    return relevance - policy.students_say * logit(silent, _SUREST)


def may_stand_alone(student: Reading, hits: Sequence[Hit], policy: Policy) -> bool:
    covering = coverage(best_relevance(hits, policy), student.silent, policy)
    return student.silent < 0.5 and covering >= policy.covered


def is_trusted(student: Reading, hits: Sequence[Hit], gate: Gate) -> bool:
    reaches = gate.threshold is not None and student.confidence(gate.shift) >= gate.threshold
    return student.sound and reaches and may_stand_alone(student, hits, gate.policy)


def cascade(
    hits: Sequence[Hit],
    student: Callable[[], Reading] | None,
    teacher: Callable[[], Reading],
    gate: Gate,
) -> Verdict:
    """The `auto` route, for a fact. Each model is called only if its answer is needed.

    A student that has no threshold is not trusted, and is not asked.
    """
    policy = gate.policy
    relevance = best_relevance(hits, policy)
    if relevance < policy.irrelevant:
        return Verdict("none", None, escalated=False)
    first = student() if student and gate.threshold is not None else None
    if first and coverage(relevance, first.silent, policy) < policy.uncovered:
        return Verdict("none", None, escalated=False)
    if first and is_trusted(first, hits, gate):
        return Verdict("student", first, escalated=False)
    second = teacher()
    if second.silent > min(most_doubt(relevance, policy), policy.most_silence):
        return Verdict("none", None, escalated=True)
    joint = pool(first, second, policy) if first and first.sound else second
    return Verdict("teacher" if second.proposed(joint.answer) else "student", joint, escalated=True)
