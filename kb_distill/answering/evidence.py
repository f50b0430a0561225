"""All that search can tell about a question, before any language model is asked."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from kb_distill.answering.citing import BookUnit, Piece
from kb_distill.answering.divisions import find_division, names_a_number
from kb_distill.answering.extracting import SELECTION, Extractor, Selection
from kb_distill.answering.marking import Marks
from kb_distill.answering.outlining import outline, places
from kb_distill.answering.routing import best_relevance
from kb_distill.core.policy import POLICY, Policy
from kb_distill.retrieval.encoders import titled
from kb_distill.retrieval.search import SHORTLIST, Hit
from kb_distill.store import StoredChunk
from kb_distill.text.intent import Intent, intent_of, is_question
from kb_distill.text.keywords import terms

Search = Callable[[str, int], list[Hit]]


@dataclass(frozen=True)
class Evidence:
    question: str
    intent: Intent
    hits: Sequence[Hit]  # the best few, for the part of the question that is best covered
    relevance: float
    extractor: Extractor
    policy: Policy
    unanswered: Sequence[str] = ()
    outline: Sequence[Piece] = ()
    outlined: Sequence[BookUnit] = ()  # the outline's sentences

    def marked(self, marks: Mapping[str, Marks]) -> Evidence:
        """With the student's say in which sentences are quoted."""
        return replace(self, extractor=self.extractor.marked(marks, self.policy.marks))


def gather(
    question: str,
    search: Search,
    book: Sequence[StoredChunk],
    policy: Policy = POLICY,
    selection: Selection = SELECTION,
) -> Evidence:
    intent = intent_of(question)
    topic = intent.queries[0]
    if intent.wants == "summary" and not topic:
        intent = replace(intent, queries=(question,))
    found = {query: search(query, SHORTLIST) for query in (*intent.queries, *intent.sides)}
    relevance = {query: _relevance(query, hits, policy) for query, hits in found.items()}
    best = max(intent.queries, key=relevance.__getitem__)
    answered = {
        q: hits for q, hits in found.items() if q == best or relevance[q] >= policy.irrelevant
    }
    parts = {query: answered[query] for query in intent.queries if query in answered}
    sides = {side: answered[side] for side in intent.sides if side in answered}
    weaker = min((relevance[side] for side in intent.sides), default=-math.inf)
    if relevance[best] < policy.doubtful <= weaker:  # the book describes both, but never together
        parts, relevance[best] = {}, weaker
    extractor = Extractor(parts, sides, wants=intent.wants, selection=selection)
    unanswered = [query for query in found if query not in answered]
    hits = found[best][: policy.passages]
    evidence = Evidence(question, intent, hits, relevance[best], extractor, policy, unanswered)
    if intent.wants == "place":
        return replace(evidence, outline=places(topic, found[best], book))
    if intent.wants == "summary" and (division := find_division(topic, book)):
        pieces, units = outline(division)
        return replace(evidence, outline=pieces, outlined=units, relevance=math.inf)
    if intent.wants == "summary" and names_a_number(topic):  # which the book does not have
        return replace(evidence, relevance=-math.inf)
    return evidence


def _relevance(query: str, hits: Sequence[Hit], policy: Policy) -> float:
    """The reranker learnt from questions, and can miss a bare keyword that the passage has."""
    wanted = set(terms(query))
    found = wanted and not is_question(query) and wanted <= set(terms(titled(hits[0].chunk)))
    least = policy.doubtful if found else -math.inf
    return max(best_relevance(hits[: policy.passages], policy), least)
