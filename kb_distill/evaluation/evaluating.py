"""`eval`, from top to bottom. It writes nothing but its result, so nothing learns from it."""

import random
from collections.abc import Collection, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say, stage
from kb_distill.core.statistics import rate
from kb_distill.evaluation.findings import findings, weak_teacher
from kb_distill.evaluation.records import Record
from kb_distill.evaluation.scoring import score
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.store import Pair, Store, evaluations, versions
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.versions import Version
from kb_distill.teaching.checks import question_key
from kb_distill.text.kinds import kind_of
from kb_distill.text.matching import is_grounded
from kb_distill.text.question_file import Question, read_questions
from kb_distill.text.squad import points_made

if TYPE_CHECKING:
    from kb_distill.retrieval.search import Hit

_ORDER = (
    "teacher",
    "base",
    "starter",
    "student",
    "auto",
)  # the teacher first, since all else rests on it
_ON_REQUEST = ("written",)  # `auto` with a written reply, which takes many times as long
_MOST_PAIRS = 200


def evaluate(
    kb: KnowledgeBase,
    questions: str | PathLike[str] | None = None,
    *,
    routes: Collection[str] = (),
    sample: int | None = None,
    checks: int = 20,
    version: str | None = None,
) -> dict[str, Any]:
    """Scores a version on a question file or on its test pairs, and stores the result."""
    if unknown := set(routes) - {*_ORDER, *_ON_REQUEST}:
        known = ", ".join(_ORDER + _ON_REQUEST)
        raise KBError(f"Unknown route {min(unknown)!r}. Choose from {known}.")
    if (sample is not None and sample < 1) or checks < 0:
        raise KBError("sample must be at least 1, and checks at least 0.")
    own = read_questions(Path(questions), answers=True) if questions else []
    with kb.store() as store:
        # A file alone can judge the teacher, before any time is spent on training.
        needed = version or not own or "student" in routes or versions.active_version(store)
        named = versions.find_version(store, version) if needed else None
        wanted = [route for route in _ORDER + _ON_REQUEST if route in (routes or _ORDER)]
        # The starter is left out where there is none, or where it is the student.
        apart = "starter" in routes or (versions.starter(store) and named and named[0] != "starter")
        there = {"student": named, "starter": apart}
        chosen = [route for route in wanted if there.get(route, True)]
        corpus = MaskedCorpus(store)
        asked = own or (_from_pairs(corpus, held_out_pairs(store, named[1])) if named else [])
        if not asked:
            raise KBError(
                "No test pairs were held out from this student. Give a file of your own "
                "questions, or ingest more text."
            )
        # Shuffled even when all are asked: neighbours would share a cached passage, and seem fast.
        most = min(len(asked), sample or len(own) or _MOST_PAIRS)
        asked = random.Random(0).sample(asked, most)
        learnt = set(named[1].recipe.pairs) if named else set()
        pairs = [pair for pair in store.pairs(rejected=True) if pair.id in learnt]
        trained = {question_key(pair.question) for pair in pairs if pair.split == "train"}
        state, documents = evaluations.state_of(store), {d.id for d in store.documents()}

    labelled = {pair.chunk for pair in pairs}
    records, memory = _run(kb, named, None if own else corpus, asked, labelled, chosen, checks)
    evaluation = {
        "version": named and named[0],
        "created": versions.now(),
        "state": state,
        "source": "questions" if own else "pairs",
        "trained_on": sum(question_key(question.question) in trained for question in asked),
        **score(records, chosen),
    }
    for route in chosen:
        evaluation["routes"][route]["memory_gb"] = memory[route]
    evaluation |= {"findings": findings(evaluation), "records": list(map(asdict, records))}
    if named:
        _keep(kb, evaluation, documents)
    return evaluation


def held_out_pairs(store: Store, version: Version) -> list[Pair]:
    """The pairs that neither training nor the threshold has seen."""
    seen = versions.trained_chunks(store, version)
    return [pair for pair in store.pairs() if pair.split == "test" and pair.chunk not in seen]


def _from_pairs(corpus: MaskedCorpus, pairs: Sequence[Pair]) -> list[Question]:
    return [
        Question(p.question, [p.answer], {"kind": p.kind, "doc": c.doc, "section": c.section})
        for p in map(corpus.pair, pairs)
        for c in [corpus.chunk(p.chunk)]
    ]


def _run(
    kb: KnowledgeBase,
    version: tuple[str, Version] | None,
    masked: MaskedCorpus | None,
    questions: Sequence[Question],
    labelled: set[int],
    routes: Sequence[str],
    checks: int,
) -> tuple[list[Record], dict[str, float]]:
    """The records, and each route's memory."""
    answerer = kb.load()
    from kb_distill.calibration.held_out import masked_search
    from kb_distill.evaluation.examining import Examiner

    search = masked_search(answerer.retriever, masked) if masked else answerer.retriever.search
    examiner, asked = Examiner(answerer, version, search), []
    with stage("Searching") as bar:
        for question in questions:
            case = examiner.case(question.question)
            asked.append((case, _record(question, case.evidence.hits, labelled)))
            bar.advance(len(asked) / len(questions))
    records = [record for _, record in asked]
    for route in routes:
        examiner.examine(route, asked)
        if route == "teacher" and len(routes) > 1:
            right = rate(record.attempts[route].right for record in records if record.found)
            if warning := weak_teacher(right):
                say(warning)
    memory = {route: examiner.gigabytes(route) for route in routes}
    if checks:
        examiner.check(routes, asked, checks)
    return records, memory


def _record(question: Question, hits: Sequence[Hit], labelled: set[int]) -> Record:
    top = hits[0].chunk
    given = {key: value for key, value in question.record.items() if isinstance(value, str)}
    doc = given.get("doc") or top.doc
    return Record(
        question=question.question,
        answers=question.answers,
        kind=given.get("kind") or kind_of(question.question, question.answers),
        doc=doc,
        section=given.get("section") or (top.section if doc == top.doc else None),
        points=question.points,
        labelled=top.id in labelled,
        found=any(is_grounded(answer, hit.chunk) for answer in question.answers for hit in hits)
        or any(any(points_made(hit.chunk.text, question.points)) for hit in hits),
    )


def _keep(kb: KnowledgeBase, evaluation: dict[str, Any], documents: set[int]) -> None:
    """The result is still returned when it cannot be stored."""
    with kb.store() as store:
        if not documents <= {document.id for document in store.documents()}:
            say("The result is not stored, since it may quote a document that was just removed.")
            return
    try:
        evaluations.save_evaluation(kb.folder, evaluation)
    except OSError as error:
        say(f"The result is not stored in {kb.folder}: {error.strerror}.")
