"""Chooses among proposed answers, and says how likely the choice is to be right.

A small model often answers from the wrong sentence, or repeats the question. So each proposal's
probability is weighed by how well the reranker likes its sentence and by how it fits the question.
The one chosen is that which agrees most with all of them, by those weights.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kb_distill.answering.marking import Mark, Marks
from kb_distill.answering.reader import Proposal, Reader
from kb_distill.core.chunk import Chunk
from kb_distill.core.policy import Policy
from kb_distill.retrieval.search import Hit
from kb_distill.text.intent import asks_yes_or_no
from kb_distill.text.keywords import terms
from kb_distill.text.matching import agreement, contains, find, is_grounded, is_yes_or_no, overlap


def probability(log_odds: float) -> float:
    """The logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def logit(probability: float, least: float = 0.01) -> float:
    clipped = min(max(probability, least), 1 - least)
    return math.log(clipped / (1 - clipped))


@dataclass(frozen=True)
class _Candidate:
    answer: str
    hit: Hit
    probability: float  # to its model, given its passage
    weight: float
    relevance: float  # of its sentence
    sound: bool


@dataclass(frozen=True)
class Skim:
    silent: float  # the model's own probability that none of the passages read answers
    marks: Mapping[str, Marks]  # by query


@dataclass(frozen=True)
class Reading:
    answer: str
    log_odds: float  # that it is right, before calibration; -inf if cut off or ungrounded
    hit: Hit
    candidates: Sequence[_Candidate] = field(default=(), repr=False)
    silent: float = 0.0  # as in a `Skim`
    marks: Marks = field(default_factory=dict, repr=False)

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


def read(reader: Reader, question: str, hits: Sequence[Hit], policy: Policy) -> Reading:
    """The model's best answer, however poor. `hits` are best first."""
    candidates: list[_Candidate] = []
    marks: dict[Chunk, Sequence[Mark]] = {}
    best, silent = 0.0, 1.0
    for hit in hits[: policy.passages]:
        gap = hits[0].score - hit.score
        prior = math.exp(policy.hit_gap * gap)
        # Nearness aside, no proposal weighs more than its passage's prior.
        if gap > policy.max_gap or prior < best:
            break
        proposals = reader.propose(question, hit.chunk)
        silent, marks[hit.chunk] = min(silent, proposals.silent), proposals.marks
        prior *= max(1 - proposals.silent, 1e-6)
        for proposal in proposals.answers:
            candidate = _weigh(question, proposal, hit, prior, policy)
            best = max(best, candidate.weight * candidate.sound)
            near = nearness(question, proposal.answer, hit.chunk.text, policy)
            bonus = math.exp(policy.nearness * near)
            candidates.append(replace(candidate, weight=candidate.weight * bonus))
    return replace(_choose(candidates, silent, policy), marks=marks)


def skim(reader: Reader, asked: Mapping[str, Sequence[Hit]], policy: Policy) -> Skim:
    """For a question that wants no phrase. `asked` has the hits of each of its parts."""
    silent, marks = 1.0, defaultdict[str, dict[Chunk, Sequence[Mark]]](dict)
    for query, hits in asked.items():
        for hit in hits[: policy.passages]:
            if hits[0].score - hit.score <= policy.max_gap:
                found = reader.skim(query, hit.chunk)
                silent, marks[query][hit.chunk] = min(silent, found.silent), found.marks
    return Skim(silent, marks)


def pool(student: Reading, teacher: Reading, policy: Policy) -> Reading:
    """The best of both models' proposals. It is sure only as far as they agree."""
    return _choose(
        [
            replace(candidate, probability=candidate.probability / 2, weight=candidate.weight * say)
            for reading, say in ((student, 1.0), (teacher, policy.teachers_say))
            for candidate in reading.candidates
        ],
        teacher.silent,
        policy,
    )


def _choose(candidates: Sequence[_Candidate], silent: float, policy: Policy) -> Reading:
    sound = [candidate for candidate in candidates if candidate.sound]
    # Even a forced route's best guess is no yes or no that was not asked for.
    candidates = sound or [c for c in candidates if not is_yes_or_no(c.answer)] or candidates

    def support(candidate: _Candidate) -> float:
        return sum(other.weight * agreement(candidate.answer, other.answer) for other in candidates)

    best = max(candidates, key=lambda candidate: (support(candidate), candidate.weight))
    if not best.sound:
        return Reading(best.answer, -math.inf, best.hit, candidates, silent)
    same_passage = [c for c in candidates if c.hit.chunk.id == best.hit.chunk.id]
    mass = sum(other.probability * agreement(best.answer, other.answer) for other in same_passage)
    share = support(best) / (sum(candidate.weight for candidate in candidates) or 1)
    log_odds = (
        policy.mass * logit(mass)
        + policy.agreement * logit(share)
        + policy.relevance * best.relevance
        + policy.own_silence * logit(silent)
    )
    return Reading(best.answer, log_odds, best.hit, candidates, silent)


def supporting_sentence(answer: str, hit: Hit) -> int:
    """The index of the most relevant sentence among those that hold most of the answer."""

    def support(index: int) -> tuple[bool, float, float]:
        sentence = hit.sentences[index]
        if is_yes_or_no(answer):
            return False, 0.0, sentence.relevance
        return contains(sentence.text, answer), overlap(sentence.text, answer), sentence.relevance

    return max(range(len(hit.sentences)), key=support)


def _weigh(question: str, proposal: Proposal, hit: Hit, prior: float, policy: Policy) -> _Candidate:
    answer, closed = proposal.answer, asks_yes_or_no(question)
    relevance = hit.sentences[supporting_sentence(answer, hit)].relevance
    nats = (
        policy.own_log_prob * proposal.log_prob
        + policy.sentence_gap * (max(sentence.relevance for sentence in hit.sentences) - relevance)
        + policy.echo * overlap(question, answer)
        + policy.not_verbatim * (not is_yes_or_no(answer) and not contains(hit.chunk.text, answer))
        + policy.not_yes_or_no * (closed and not is_yes_or_no(answer))
    )
    fits = closed or not is_yes_or_no(answer)
    sound = proposal.finished and fits and is_grounded(answer, hit.chunk)
    probability = math.exp(proposal.log_prob)
    return _Candidate(answer, hit, probability, prior * math.exp(nats), relevance, sound)


def nearness(question: str, answer: str, passage: str, policy: Policy) -> float:
    """From 0 to 1: how closely the question's words surround the answer in the passage."""
    if is_yes_or_no(answer):
        return policy.nearness_of_yes
    wanted = set(terms(question))

    def around(start: int, end: int) -> float:
        sides = terms(passage[:start])[::-1], terms(passage[end:])
        distances = ([side.index(term) for side in sides if term in side] for term in wanted)
        return sum(math.exp(-min(found) / policy.reach) for found in distances if found)

    return max((around(*span) for span in find(passage, answer)), default=0) / max(len(wanted), 1)
