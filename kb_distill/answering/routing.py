"""Decides who answers a question, or that nobody can."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kb_distill.answering.reader import Reading
from kb_distill.evaluation.measures import RIGHT, f1
from kb_distill.retrieval.search import Hit

# On the reranker's scale. Small language models answer nearly anything, from any passage, so it
# is the reranker that tells when the documents are silent.
IRRELEVANT = -5.0  # below this no model is asked
DOUBTFUL = -1.0  # below this one model's word is not enough
_SURE_ALONE = 0.6  # the confidence that stands in for a second opinion until there is a student


@dataclass(frozen=True)
class Verdict:
    answered_by: str
    reading: Reading | None
    escalated: bool


def cascade(
    hits: Sequence[Hit],
    student: Callable[[], Reading] | None,
    teacher: Callable[[], Reading],
    threshold: float | None,
) -> Verdict:
    """The `auto` route. Each model is called only if its answer is needed."""
    relevance = max(hit.relevance for hit in hits)
    if relevance < IRRELEVANT:
        return Verdict("none", None, escalated=False)
    first = student() if student else None
    if first and threshold is not None and relevance >= DOUBTFUL and first.confidence >= threshold:
        return Verdict("student", first, escalated=False)
    second = teacher()
    confirmed = (
        f1(first.answer, second.answer) >= RIGHT if first else second.confidence >= _SURE_ALONE
    )
    if second.confidence > 0 and (relevance >= DOUBTFUL or confirmed):
        return Verdict("teacher", second, escalated=True)
    return Verdict("none", None, escalated=True)
