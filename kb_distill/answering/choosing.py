"""Chooses among a model's proposals, and says how likely the choice is to be right.

A small model often answers from the wrong sentence, or repeats the question. So each proposal's
probability is weighed by how well the reranker likes its sentence and by how new its words are.
The one chosen is that which agrees most with all of them, by those weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kb_distill.answering.reader import Proposal, Reader
from kb_distill.evaluation.grounding import contains, is_grounded, is_yes_or_no, overlap
from kb_distill.evaluation.measures import f1
from kb_distill.retrieval.search import Hit

PASSAGES = 3
_MAX_GAP = 3.0  # a hit further behind the best is not worth reading
# A proposal's weight, in nats for each unit.
_OWN_LOG_PROB, _HIT_GAP, _SENTENCE_GAP, _ECHO, _NOT_VERBATIM = 0.7, -0.5, -0.35, -2.0, -1.0
# The log-odds of being right: a logistic fit to teacher-written pairs, rounded.
_MASS, _AGREEMENT, _RELEVANCE = 0.5, 0.15, 0.1


@dataclass(frozen=True)
class Reading:
    answer: str
    log_odds: float  # that it is right, before calibration; -inf if cut off or ungrounded
    hit: Hit

    def confidence(self, shift: float) -> float:
        """`shift` is the model's calibration."""
        return 0.5 + 0.5 * math.tanh((self.log_odds + shift) / 2)


@dataclass(frozen=True)
class _Candidate:
    proposal: Proposal
    hit: Hit
    weight: float
    relevance: float  # of its sentence
    sound: bool


def read(reader: Reader, question: str, hits: Sequence[Hit]) -> Reading:
    """The model's best answer, however poor. `hits` are best first."""
    candidates: list[_Candidate] = []
    for hit in hits[:PASSAGES]:
        gap = hits[0].score - hit.score
        prior = math.exp(_HIT_GAP * gap)
        # No proposal weighs more than its passage's prior.
        if gap > _MAX_GAP or prior < max((c.weight for c in candidates), default=0):
            break
        proposals = reader.propose(question, hit.chunk)
        prior *= max(1 - proposals.silent, 1e-6)
        candidates += [_weigh(question, proposal, hit, prior) for proposal in proposals.answers]
    candidates = [candidate for candidate in candidates if candidate.sound] or candidates

    def support(candidate: _Candidate) -> float:
        return sum(c.weight * f1(candidate.proposal.answer, c.proposal.answer) for c in candidates)

    best = max(candidates, key=lambda candidate: (support(candidate), candidate.weight))
    answer = best.proposal.answer
    if not best.sound:
        return Reading(answer, -math.inf, best.hit)
    same_passage = [c.proposal for c in candidates if c.hit is best.hit]
    mass = sum(math.exp(other.log_prob) * f1(answer, other.answer) for other in same_passage)
    agreement = support(best) / (sum(candidate.weight for candidate in candidates) or 1)
    log_odds = _MASS * _logit(mass) + _AGREEMENT * _logit(agreement) + _RELEVANCE * best.relevance
    return Reading(answer, log_odds, best.hit)


def supporting_sentence(answer: str, hit: Hit) -> int:
    """The index of the most relevant sentence among those that hold most of the answer."""

    def support(index: int) -> tuple[bool, float, float]:
        sentence = hit.sentences[index]
        if is_yes_or_no(answer):
            return False, 0.0, sentence.relevance
        return contains(sentence.text, answer), overlap(sentence.text, answer), sentence.relevance

    return max(range(len(hit.sentences)), key=support)


def _weigh(question: str, proposal: Proposal, hit: Hit, prior: float) -> _Candidate:
    answer = proposal.answer
    relevance = hit.sentences[supporting_sentence(answer, hit)].relevance
    nats = (
        _OWN_LOG_PROB * proposal.log_prob
        + _SENTENCE_GAP * (max(sentence.relevance for sentence in hit.sentences) - relevance)
        + _ECHO * overlap(question, answer)
        + _NOT_VERBATIM * (not is_yes_or_no(answer) and not contains(hit.chunk.text, answer))
    )
    sound = proposal.finished and is_grounded(answer, hit.chunk)
    return _Candidate(proposal, hit, prior * math.exp(nats), relevance, sound)


def _logit(probability: float) -> float:
    clipped = min(max(probability, 0.01), 0.99)
    return math.log(clipped / (1 - clipped))
