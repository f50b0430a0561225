"""Answers questions from a knowledge base, loading each model when it is first needed."""

import time
from functools import partial
from pathlib import Path

from kb_distill.answering.citing import cite
from kb_distill.answering.reader import PASSAGES, Reader, Reading
from kb_distill.answering.routing import Verdict, cascade
from kb_distill.errors import KBError
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.progress import say
from kb_distill.prompting import Prompts
from kb_distill.results import Answer
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Store
from kb_distill.versions import active_version, version_folder


def student_reader(base: ModelRef, version: Path) -> Reader:
    """The student as it is calibrated and as it answers: merged, quantised, with its own prompt."""
    return Reader(load_model(base.folder(), version), Prompts(version / "prompts").student)


def untrained_reader(model: ModelRef, prompts: Prompts) -> Reader:
    return Reader(load_model(model.folder()), prompts.answer)


class Answerer:
    def __init__(self, kb: Path, store: Store) -> None:
        self.retriever = Retriever(store)
        self._kb = kb
        self._active = active_version(kb, store)
        # A version keeps its own models, whatever an unfinished ingest has named since.
        version = self._active[1] if self._active else None
        self._teacher = ModelRef(**(version.teacher if version else store.get("teacher")))
        self._base = ModelRef(**(version.student if version else store.get("student")))
        self._threshold = version.threshold if version else None
        self._readers: dict[str, Reader] = {}
        self._loading = 0.0

    def ask(self, question: str, route: str) -> Answer:
        if route == "student" and not self._active:
            raise KBError(
                "No student has been trained yet. Run `kb-distill ingest PATH` without "
                "--index-only, or ask with --route teacher."
            )
        started, self._loading = time.monotonic(), 0.0
        hits = self.retriever.search(question, PASSAGES)

        def read(role: str) -> Reading:
            return self._reader(role).read(question, hits)

        if route == "auto":
            student = partial(read, "student") if self._active else None
            verdict = cascade(hits, student, partial(read, "teacher"), self._threshold)
        else:
            verdict = Verdict(route, read(route), escalated=route == "teacher")
        reading = verdict.reading
        return Answer(
            question=question,
            answer=reading.answer if reading else None,
            answered_by=verdict.answered_by,
            confidence=round(reading.confidence, 4) if reading else 0.0,
            escalated=verdict.escalated,
            sources=[cite(reading)] if reading else [],
            seconds=round(time.monotonic() - started - self._loading, 3),
        )

    def _reader(self, role: str) -> Reader:
        if role not in self._readers:
            started = time.monotonic()
            if role == "student" and self._active:
                reader = student_reader(self._base, version_folder(self._kb, self._active[0]))
            else:
                model = self._teacher if role == "teacher" else self._base
                say(f"Loading {model.name} ...")
                reader = untrained_reader(model, Prompts(self._kb / "prompts"))
            self._readers[role] = reader
            self._loading += time.monotonic() - started
        return self._readers[role]
