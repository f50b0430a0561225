"""Gives a question the form of reply that fits it: a phrase, an extract, an outline, or prose.

The student quotes and the teacher writes. Quoting is fast and cannot invent, so it comes first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Protocol

from kb_distill.answering.choosing import Reading, Skim, probability
from kb_distill.answering.citing import Citation, Piece, quoted, unescaped
from kb_distill.answering.evidence import Evidence
from kb_distill.answering.routing import Gate, Verdict, cascade, coverage, is_trusted, most_doubt
from kb_distill.answering.verifying import Verifier
from kb_distill.answering.writer import Writer
from kb_distill.core.chunk import Chunk
from kb_distill.core.results import Answer, Form, Nearby, Part
from kb_distill.core.settings import Role, Route
from kb_distill.store import StoredChunk
from kb_distill.text.question_words import in_its_language

Emit = Callable[[Piece], None]

_STUDENTS = ("student", "starter")
_OFFERED = 1 / 3  # the confidence from which a forced route heads an extract with its phrase


@dataclass(frozen=True)
class Written:
    pieces: Sequence[Piece]
    withheld: int
    silent: float  # the teacher's probability that the passages do not answer


@dataclass(frozen=True)
class Outcome:
    answer: Answer
    chunks: Sequence[StoredChunk] = field(default=())  # of each of its sources
    student_confidence: float | None = None  # if the student read, whoever then answered


class Models(Protocol):
    def read(self, role: Role) -> Reading: ...

    def skim(self, role: Role) -> Skim: ...

    def write(self, evidence: Evidence, most_doubt: float) -> Written: ...


def reply(
    evidence: Evidence, route: Route, gate: Gate | None, models: Models, *, written: bool = False
) -> Outcome:
    """`gate` is None while there is no student. The caller times it."""
    auto, intent, policy = route == "auto", evidence.intent, evidence.policy
    if auto and evidence.relevance < policy.irrelevant:
        return declined(evidence, escalated=False)
    if intent.wants_phrase and not written:
        return _fact(evidence, route, gate, models)
    role: Role = "student" if route == "auto" else route
    marking = policy.marks > 0 and role in _STUDENTS and not (written or evidence.outline)
    doubted = auto and gate and evidence.relevance < policy.certain and intent.wants != "place"
    # On `auto` a list gets no phrase, since a part of it would pass for all.
    may_be_headed = not auto or (marking and intent.wants == "explanation")
    reading = models.read(role) if intent.may_be_short and may_be_headed and not written else None
    covering = evidence.relevance
    if reading or marking or doubted:
        skim = _as_skim(reading, evidence) if reading else models.skim(role)
        evidence = evidence.marked(skim.marks)
        covering = coverage(covering, skim.silent, policy) if doubted else covering
    if doubted and covering < policy.uncovered:
        return declined(evidence, escalated=False)
    unsure = auto and covering < policy.covered
    if reading and not unsure and (headed := _headed(evidence, route, reading, gate or Gate())):
        return headed
    if intent.wants == "place" or not (written or unsure or route == "teacher"):
        return _quotation(evidence, route, escalated=False)
    doubt = most_doubt(evidence.relevance + policy.writers_allowance, policy) if auto else 1.0
    composed = models.write(evidence, doubt)
    if composed.silent > doubt:
        return declined(evidence, escalated=True)
    if composed.pieces:
        outcome = _outcome(evidence, "written", composed.pieces, "teacher", escalated=True)
    else:
        outcome = _quotation(evidence, route, escalated=True)
    return replace(outcome, answer=replace(outcome.answer, withheld=composed.withheld))


def compose(writer: Writer, evidence: Evidence, doubt: float, emit: Emit) -> Written:
    """The teacher writes from a long extract, and each sentence that is borne out is emitted."""
    units = evidence.outlined or evidence.extractor.units(writer.words)
    passages = [list(group) for _, group in groupby(units, lambda unit: unit.chunk)]
    shown = [
        Chunk("".join(piece.text for piece in quoted(passage)), passage[0].chunk.section)
        for passage in passages
    ]
    verifier = Verifier(evidence.question, passages, emit)
    silent = writer.write(evidence.question, shown, doubt, verifier)
    return Written(verifier.pieces, verifier.withheld, silent)


def declined(evidence: Evidence, *, escalated: bool) -> Outcome:
    chunks = (hit.chunk for hit in evidence.hits)
    nearest = [Nearby(chunk.doc, chunk.page, chunk.section, chunk.text) for chunk in chunks]
    return Outcome(
        Answer(evidence.question, None, "none", 0.0, escalated, 0.0, [], nearest=nearest)
    )


def _fact(evidence: Evidence, route: Route, gate: Gate | None, models: Models) -> Outcome:
    readings: dict[str, Reading] = {}

    def reading_of(role: Role) -> Callable[[], Reading]:
        return lambda: readings.setdefault(role, models.read(role))

    own_gate = gate or Gate()
    if route == "auto":
        student = reading_of("student") if gate else None
        verdict = cascade(evidence.hits, student, reading_of("teacher"), own_gate)
    else:
        verdict = Verdict(route, reading_of(route)(), escalated=route == "teacher")
    reading, confidence = verdict.reading, verdict.confidence(own_gate)
    if first := readings.get("student") or readings.get(route):
        evidence = evidence.marked(_as_skim(first, evidence).marks)
    least = evidence.policy.shown if route == "auto" else 0.0
    if reading is None:
        outcome = declined(evidence, escalated=verdict.escalated)
    elif confidence < least or not reading.fits(evidence.question):
        outcome = _quotation(evidence, route, escalated=verdict.escalated, hint=reading)
    else:
        pieces = evidence.extractor.around(reading)
        outcome = _outcome(evidence, "phrase", pieces, verdict.answered_by, verdict.escalated)
        outcome = _with_phrase(outcome, reading, confidence)
    own = readings.get("student")
    return replace(outcome, student_confidence=own.confidence(own_gate.shift) if own else None)


def _headed(evidence: Evidence, route: Route, reading: Reading, gate: Gate) -> Outcome | None:
    """The extract under a phrase that sums it up, if its model is sure enough of that."""
    verdict = Verdict("student" if route == "auto" else route, reading, route == "teacher")
    confidence = verdict.confidence(gate)
    if route == "auto":
        sure = is_trusted(reading, evidence.hits, gate) and confidence >= gate.policy.shown
    else:
        sure = confidence >= _OFFERED
    if not (sure and reading.fits(evidence.question)):
        return None
    pieces = evidence.extractor.extract(reading)
    outcome = _outcome(evidence, "phrase", pieces, verdict.answered_by, verdict.escalated)
    return _with_phrase(outcome, reading, confidence)


def _with_phrase(outcome: Outcome, reading: Reading, confidence: float) -> Outcome:
    answer = outcome.answer
    phrase = in_its_language(unescaped(reading.answer, reading.hit.chunk), answer.question)
    return replace(outcome, answer=replace(answer, answer=phrase, confidence=round(confidence, 4)))


def _as_skim(reading: Reading, evidence: Evidence) -> Skim:
    """Only a question of one part is read."""
    return Skim(reading.silent, {evidence.intent.queries[0]: reading.marks})


def _quotation(
    evidence: Evidence, route: Route, *, escalated: bool, hint: Reading | None = None
) -> Outcome:
    by = "student" if route == "auto" else route
    if evidence.outline:
        return _outcome(evidence, "outline", evidence.outline, by, escalated)
    return _outcome(evidence, "extract", evidence.extractor.extract(hint), by, escalated)


def _outcome(
    evidence: Evidence, form: Form, pieces: Sequence[Piece], answered_by: str, escalated: bool
) -> Outcome:
    cited = sorted((c for piece in pieces for c in piece.citations), key=lambda c: -c.weight)
    chunks = {citation.source: citation.chunk for citation in cited}
    sources = list(chunks)

    def numbers(citations: Sequence[Citation]) -> list[int]:
        return [sources.index(citation.source) for citation in citations]

    text = "".join(piece.text for piece in pieces)
    odds = evidence.policy.slope * evidence.relevance + evidence.policy.intercept
    answer = Answer(
        question=evidence.question,
        answer=text,
        answered_by=answered_by,
        confidence=round(probability(odds), 4),
        escalated=escalated,
        seconds=0.0,
        sources=sources,
        reply=text,
        form=form,
        parts=[Part(piece.text, piece.layout, numbers(piece.citations)) for piece in pieces],
        unanswered=list(evidence.unanswered),
    )
    return Outcome(answer, list(chunks.values()))
