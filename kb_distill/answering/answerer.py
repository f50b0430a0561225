"""Answers questions from a knowledge base, loading each model when it is first needed."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kb_distill.answering.choosing import PASSAGES, Reading, read
from kb_distill.answering.citing import cite
from kb_distill.answering.reader import ModelReader, Reader
from kb_distill.answering.recalling import Recaller
from kb_distill.answering.routing import Gate, Verdict, cascade
from kb_distill.answering.unescaping import unescaped
from kb_distill.errors import KBError
from kb_distill.material import masker_of
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.prompting import Prompts
from kb_distill.results import Answer
from kb_distill.retrieval.search import Hit, Retriever
from kb_distill.store import Store
from kb_distill.teachers import untrained_reader
from kb_distill.versions import CLOSED_BOOK, Version, cache_folder, version_folder


def student_reader(kb: Path, base: ModelRef, folder: Path) -> Reader:
    """The student as it is calibrated and as it answers: merged, quantised, with its own prompt."""
    model = load_model(base.folder(), folder, cache_folder(kb, folder.name))
    return ModelReader(model, Prompts(folder / "prompts").student)


def _recaller(kb: Path, base: ModelRef, folder: Path | None) -> Recaller:
    if folder is None:
        return Recaller(load_model(base.folder()), Prompts(kb / "prompts"))
    if not (folder / CLOSED_BOOK).is_dir():
        raise KBError(
            f"{folder.name} was trained to read passages, not to remember them. "
            "Run `kb-distill ingest --closed-book` first."
        )
    model = load_model(base.folder(), folder / CLOSED_BOOK, cache_folder(kb, folder.name))
    return Recaller(model, Prompts(folder / "prompts"))


def gate_of(version: Version) -> Gate:
    return Gate(version.calibration.get("shift", 0.0), version.threshold)


def settle(
    question: str,
    hits: Sequence[Hit],
    route: str,
    version: tuple[str, Version] | None,
    answer: Callable[[str], Reading],
) -> tuple[Answer, Hit | None]:
    """Follows a route to an answer and its passage.

    `answer` has the model of a role read the hits. The caller times it.
    """
    gate = gate_of(version[1]) if version else Gate()
    if route == "auto":
        student = partial(answer, "student") if version else None
        verdict = cascade(hits, student, partial(answer, "teacher"), gate)
    else:
        verdict = Verdict(route, answer(route), escalated=route == "teacher")
    reading = verdict.reading
    settled = Answer(
        question=question,
        answer=unescaped(reading.answer, reading.hit.chunk) if reading else None,
        answered_by=verdict.answered_by,
        confidence=round(verdict.confidence(gate), 4),
        escalated=verdict.escalated,
        sources=[cite(reading)] if reading else [],
        seconds=0.0,
    )
    return settled, reading.hit if reading else None


class Answerer:
    """The documents as they were when it was made, for any version and any number of threads.

    `version` is a name with its record, or None while there is no student.
    """

    def __init__(self, store: Store) -> None:
        self.retriever = Retriever(store)
        self._kb = store.folder
        self._named = {role: store.get(role) for role in ("teacher", "student")}
        self._masker = masker_of(store)
        self._models: dict[object, Any] = {}
        self._locks: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)

    def ask(self, question: str, route: str, version: tuple[str, Version] | None) -> Answer:
        started, loading = time.monotonic(), 0.0
        hits = self.retriever.search(question, PASSAGES)

        def answer(role: str) -> Reading:
            nonlocal loading
            before = time.monotonic()
            reader = self.reader(role, version)
            loading += time.monotonic() - before
            return read(reader, question, hits)

        settled, _ = settle(question, hits, route, version, answer)
        return replace(settled, seconds=round(time.monotonic() - started - loading, 3))

    def recall(self, question: str, route: str, version: tuple[str, Version] | None) -> Answer:
        """With the book closed: from the weights of the base student, or of a version."""
        base = self._model("student", version)
        if route == "base":
            load = partial(_recaller, self._kb, base, None)
            return self._once((base, "recall"), load).ask(question, "base")
        folder = self._folder(version)
        load = partial(_recaller, self._kb, base, folder)
        return self._once((folder.name, "recall"), load).ask(question, "student")

    def reader(self, role: str, version: tuple[str, Version] | None) -> Reader:
        """`role` is student, teacher or base."""
        ref = self._model("teacher" if role == "teacher" else "student", version)
        if role == "student":
            folder = self._folder(version)
            return self._once((folder.name, "read"), partial(student_reader, self._kb, ref, folder))
        prompts = partial(Prompts, self._kb / "prompts")
        return self._once(
            (ref, "read"), lambda: untrained_reader(self._kb, ref, prompts(), self._masker)
        )

    def unload(self, name: str) -> None:
        """Frees the memory of a version that is no longer asked."""
        for use in ("read", "recall"):
            self._models.pop((name, use), None)

    def _model(self, role: str, version: tuple[str, Version] | None) -> ModelRef:
        """A version keeps its own models, whatever a later ingest has named."""
        named = ModelRef(**self._named[role])
        own = ModelRef(**getattr(version[1], role)) if version else named
        return named if named.key == own.key else own  # a server may have a new address

    def _folder(self, version: tuple[str, Version] | None) -> Path:
        if version is None:
            raise KBError(
                "No student has been trained yet. Run `kb-distill ingest PATH` without "
                "--index-only, or ask with --route teacher."
            )
        return version_folder(self._kb, version[0])

    def _once(self, key: object, load: Callable[[], Any]) -> Any:
        with self._locks[key]:
            if key not in self._models:
                self._models[key] = load()
            return self._models[key]
