"""Chooses among proposed answers, and says how likely the choice is to be right.

A small model often answers from the wrong sentence, or repeats the question. So each proposal's
probability is weighed by how well the reranker likes its sentence and by how it fits the question.
The one chosen is that which agrees most with all of them, by those weights.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kb_distill.answering.reader import Proposal, Reader
from kb_distill.retrieval.search import Hit
from kb_distill.text.intent import asks_yes_or_no
from kb_distill.text.keywords import terms
from kb_distill.text.matching import agreement, contains, find, is_grounded, is_yes_or_no, overlap

PASSAGES = 3
_MAX_GAP = 3.0  # a hit further behind the best is not worth reading
# A proposal's weight, in nats for each unit.
_OWN_LOG_PROB, _HIT_GAP, _SENTENCE_GAP = 0.8, -0.5, -0.3
_ECHO, _NOT_VERBATIM, _NOT_YES_OR_NO, _NEARNESS = -2.5, -2.0, -3.0, 3.0
_REACH = 8  # terms between a question's word and the answer, at which the word counts for 1/e
_ABOUT_AVERAGE = 0.3  # the nearness of a yes or no, which stands nowhere in the passage
_TEACHERS_SAY = 4.5  # times the student's, when both have proposed
# The log-odds of being right: a logistic fit to teacher-written pairs, rounded.
_MASS, _AGREEMENT, _RELEVANCE = 0.5, 0.15, 0.1


def probability(log_odds: float) -> float:
    """The logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


@dataclass(frozen=True)
class _Candidate:
    answer: str
    hit: Hit
    probability: float  # to its model, given its passage
    weight: float
    relevance: float  # of its sentence
    sound: bool


@dataclass(frozen=True)
class Reading:
    answer: str
    log_odds: float  # that it is right, before calibration; -inf if cut off or ungrounded
    hit: Hit
    candidates: Sequence[_Candidate] = field(default=(), repr=False)
    silent: float = 0.0  # the model's own probability that none of the passages read answers

    @property
    def sound(self) -> bool:
        return self.log_odds > -math.inf

    def confidence(self, shift: float) -> float:
        """`shift` is the model's calibration."""
        return probability(self.log_odds + shift)

    def fits(self, question: str) -> bool:
        """A yes or no is an answer only where one is asked for."""
        return bool(self.answer) and (asks_yes_or_no(question) or not is_yes_or_no(self.answer))

    def proposed(self, answer: str) -> bool:
        return any(candidate.answer == answer for candidate in self.candidates)


def read(reader: Reader, question: str, hits: Sequence[Hit]) -> Reading:
    """The model's best answer, however poor. `hits` are best first."""
    candidates: list[_Candidate] = []
    best, silent = 0.0, 1.0
    for hit in hits[:PASSAGES]:
        gap = hits[0].score - hit.score
        prior = math.exp(_HIT_GAP * gap)
        # Nearness aside, no proposal weighs more than its passage's prior.
        if gap > _MAX_GAP or prior < best:
            break
        proposals = reader.propose(question, hit.chunk)
        silent = min(silent, proposals.silent)
        prior *= max(1 - proposals.silent, 1e-6)
        for proposal in proposals.answers:
            candidate = _weigh(question, proposal, hit, prior)
            best = max(best, candidate.weight * candidate.sound)
            bonus = math.exp(_NEARNESS * nearness(question, proposal.answer, hit.chunk.text))
            candidates.append(replace(candidate, weight=candidate.weight * bonus))
    return replace(_choose(candidates), silent=silent)


def pool(student: Reading, teacher: Reading) -> Reading:
    """The best of both models' proposals. It is sure only as far as they agree."""
    return _choose(
        [
            replace(candidate, probability=candidate.probability / 2, weight=candidate.weight * say)
            for reading, say in ((student, 1.0), (teacher, _TEACHERS_SAY))
            for candidate in reading.candidates
        ]
    )


def _choose(candidates: Sequence[_Candidate]) -> Reading:
    sound = [candidate for candidate in candidates if candidate.sound]
    # Even a forced route's best guess is no yes or no that was not asked for.
    candidates = sound or [c for c in candidates if not is_yes_or_no(c.answer)] or candidates

    def support(candidate: _Candidate) -> float:
        return sum(other.weight * agreement(candidate.answer, other.answer) for other in candidates)

    best = max(candidates, key=lambda candidate: (support(candidate), candidate.weight))
    if not best.sound:
        return Reading(best.answer, -math.inf, best.hit, candidates)
    same_passage = [c for c in candidates if c.hit.chunk.id == best.hit.chunk.id]
    mass = sum(other.probability * agreement(best.answer, other.answer) for other in same_passage)
    share = support(best) / (sum(candidate.weight for candidate in candidates) or 1)
    log_odds = _MASS * _logit(mass) + _AGREEMENT * _logit(share) + _RELEVANCE * best.relevance
    return Reading(best.answer, log_odds, best.hit, candidates)


def supporting_sentence(answer: str, hit: Hit) -> int:
    """The index of the most relevant sentence among those that hold most of the answer."""

    def support(index: int) -> tuple[bool, float, float]:
        sentence = hit.sentences[index]
        if is_yes_or_no(answer):
            return False, 0.0, sentence.relevance
        return contains(sentence.text, answer), overlap(sentence.text, answer), sentence.relevance

    return max(range(len(hit.sentences)), key=support)


def _weigh(question: str, proposal: Proposal, hit: Hit, prior: float) -> _Candidate:
    answer, closed = proposal.answer, asks_yes_or_no(question)
    relevance = hit.sentences[supporting_sentence(answer, hit)].relevance
    nats = (
        _OWN_LOG_PROB * proposal.log_prob
        + _SENTENCE_GAP * (max(sentence.relevance for sentence in hit.sentences) - relevance)
        + _ECHO * overlap(question, answer)
        + _NOT_VERBATIM * (not is_yes_or_no(answer) and not contains(hit.chunk.text, answer))
        + _NOT_YES_OR_NO * (closed and not is_yes_or_no(answer))
    )
    fits = closed or not is_yes_or_no(answer)
    sound = proposal.finished and fits and is_grounded(answer, hit.chunk)
    probability = math.exp(proposal.log_prob)
    return _Candidate(answer, hit, probability, prior * math.exp(nats), relevance, sound)


def nearness(question: str, answer: str, passage: str) -> float:
    """From 0 to 1: how closely the question's words surround the answer in the passage."""
    if is_yes_or_no(answer):
        return _ABOUT_AVERAGE
    wanted = set(terms(question))

    def around(start: int, end: int) -> float:
        sides = terms(passage[:start])[::-1], terms(passage[end:])
        return sum(
            max((math.exp(-side.index(term) / _REACH) for side in sides if term in side), default=0)
            for term in wanted
        )

    return max((around(*span) for span in find(passage, answer)), default=0) / max(len(wanted), 1)


def _logit(probability: float) -> float:
    clipped = min(max(probability, 0.01), 0.99)
    return math.log(clipped / (1 - clipped))
