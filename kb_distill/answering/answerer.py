"""Answers questions from a knowledge base, loading each model when it is first needed."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from kb_distill.answering.choosing import Reading, Skim, read, skim
from kb_distill.answering.evidence import Evidence, gather
from kb_distill.answering.follow_ups import stand_alone
from kb_distill.answering.marking import read_marker
from kb_distill.answering.reader import ModelReader, Reader
from kb_distill.answering.recalling import Recaller
from kb_distill.answering.replying import Emit, Outcome, Written, compose, declined, reply
from kb_distill.answering.routing import Gate
from kb_distill.answering.writer import ModelWriter, Writer
from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.core.results import Answer, Turn
from kb_distill.core.settings import Role, Route
from kb_distill.models.hub import ModelRef, on_disk
from kb_distill.models.language_model import load_model
from kb_distill.privacy.masking import Masker
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Store
from kb_distill.store.masked import masker_of
from kb_distill.store.versions import CLOSED_BOOK, Version, cache_folder, starter, version_folder
from kb_distill.text.prompting import Prompts


def student_reader(kb: Path, base: ModelRef, folder: Path) -> ModelReader:
    """The student as it is calibrated and as it answers: merged, quantised, with its own prompt."""
    own = folder.is_relative_to(kb)  # our starter knows no document, and is converted once for all
    model = load_model(base.folder(), folder, cache_folder(kb, folder.name) if own else None)
    return ModelReader(model, Prompts(folder / "prompts").student, read_marker(folder))


def untrained(kb: Path, ref: ModelRef, prompts: Prompts, masker: Masker) -> tuple[Reader, Writer]:
    """The teacher, or the student before distillation, as it answers questions."""
    if not ref.url:
        say(f"Loading {ref.name} ...")
        model = load_model(ref.folder())
        return ModelReader(model, prompts.answer), ModelWriter(model, prompts)
    from kb_distill.answering.remote import RemoteReader, RemoteWriter
    from kb_distill.models.server import Server

    server = Server(ref.url, ref.name, kb)
    return RemoteReader(server, prompts, masker), RemoteWriter(server, prompts, masker)


def _recaller(kb: Path, base: ModelRef, folder: Path | None) -> Recaller:
    if folder is None:
        return Recaller(load_model(base.folder()), Prompts(kb / "prompts"))
    if not (folder / CLOSED_BOOK).is_dir():
        raise KBError(
            f"The active version, {folder.name}, learnt to read passages, not to remember them. "
            "Run `kb-distill ingest --closed-book` first."
        )
    model = load_model(base.folder(), folder / CLOSED_BOOK, cache_folder(kb, folder.name))
    return Recaller(model, Prompts(folder / "prompts"))


def gate_of(version: Version) -> Gate:
    return Gate(version.calibration.shift, version.threshold, version.policy)


class TeacherDown(Exception):
    """A runner raises this to have the question declined, in place of an error."""


class Runner:
    """Does one question's steps, here and now. The server queues them, and `eval` keeps them."""

    loading = 0.0  # seconds

    def run[Model, Result](
        self, step: str, load: Callable[[], Model], work: Callable[[Model], Result]
    ) -> Result:
        """`step` is search, writer, a role, or a role and "skim"."""
        return work(self.loaded(load))

    def loaded[Model](self, load: Callable[[], Model]) -> Model:
        before = time.monotonic()
        model = load()
        self.loading += time.monotonic() - before
        return model


@dataclass(frozen=True)
class _Models:
    """The language models, at work on one question."""

    answerer: Answerer
    version: tuple[str, Version] | None
    evidence: Evidence
    runner: Runner
    emit: Emit

    def read(self, role: Role) -> Reading:
        found = self.evidence
        work = partial(read, question=found.question, hits=found.hits, policy=found.policy)
        return self.runner.run(role, partial(self.answerer.reader, role, self.version), work)

    def skim(self, role: Role) -> Skim:
        work = partial(skim, asked=self.evidence.extractor.asked, policy=self.evidence.policy)
        load = partial(self.answerer.student, self.version)
        return self.runner.run(f"{role} skim", load, work)

    def write(self, evidence: Evidence, most_doubt: float) -> Written:
        work = partial(compose, evidence=evidence, doubt=most_doubt, emit=self.emit)
        return self.runner.run("writer", self.answerer.writer, work)


class Answerer:
    """The documents as they were when it was made, for any version and any number of threads.

    `version` is a name with its record, or None while there is no student.
    """

    def __init__(self, store: Store) -> None:
        self.retriever = Retriever(store)
        self._kb = store.folder
        self._state = store.state
        self._masker, self._starter = masker_of(store, self.retriever.chunks), starter(store)
        self._models: dict[object, Any] = {}
        self._locks: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)

    def ask(
        self,
        question: str,
        route: Route,
        version: tuple[str, Version] | None,
        *,
        written: bool = False,
        history: Sequence[Turn | Answer] = (),
        emit: Emit | None = None,
        runner: Runner | None = None,
    ) -> Outcome:
        """`emit` is given each piece of a written reply as soon as it has been checked."""
        if written and route not in ("auto", "teacher"):
            raise KBError(f"Only the teacher writes. Ask for a written reply or the {route} route.")
        if route == "starter":
            version = self._starter
            if version is None:
                raise KBError(
                    f"There is no starter for {self._state.student.name} in this language. "
                    "Ask with --route base, or build one with `kb-distill starter`."
                )
        if route == "student":
            self._folder(version)
        started, runner = time.monotonic(), runner or Runner()
        gate = gate_of(version[1]) if version else None

        def search(retriever: Retriever) -> Evidence:
            whole = stand_alone(question, history, retriever)
            return gather(whole, retriever.search, retriever.chunks, (gate or Gate()).policy)

        evidence = runner.run("search", lambda: self.retriever, search)
        models = _Models(self, version, evidence, runner, emit or (lambda piece: None))
        try:
            outcome = reply(evidence, route, gate, models, written=written)
        except TeacherDown:
            outcome = declined(evidence, escalated=True)
        answer = replace(
            outcome.answer,
            question=question,
            read_as=evidence.question if evidence.question != question else None,
            seconds=round(time.monotonic() - started - runner.loading, 3),
        )
        return replace(outcome, answer=answer)

    def recall(self, question: str, route: Route, version: tuple[str, Version] | None) -> Answer:
        """With the book closed: from the weights of the base student, or of a version."""
        base = self._base(version)
        if route == "base":
            load = partial(_recaller, self._kb, base, None)
            return self._once((base, "recall"), load).ask(question, "base")
        folder = self._folder(version)
        load = partial(_recaller, self._kb, base, folder)
        return self._once((folder.name, "recall"), load).ask(question, "student")

    def reader(self, role: Role, version: tuple[str, Version] | None) -> Reader:
        if role in ("student", "starter"):
            return self.student(version)
        return self._untrained(
            self._state.teachers[0] if role == "teacher" else self._base(version)
        )[0]

    def student(self, version: tuple[str, Version] | None) -> Reader:
        base, folder = self._base(version), self._folder(version)
        return self._once((folder.name, "read"), partial(student_reader, self._kb, base, folder))

    def writer(self) -> Writer:
        return self._untrained(self._state.teachers[0])[1]

    def has_teacher(self) -> bool:
        """Whether it can be asked without a download."""
        return bool(self._state.teachers[0].url or on_disk(self._state.teachers[0]))

    def unload(self, name: str) -> None:
        """Frees the memory of a version that is no longer asked."""
        for use in ("read", "recall"):
            self._models.pop((name, use), None)

    def _base(self, version: tuple[str, Version] | None) -> ModelRef:
        """A version keeps its own base model. The teacher is always the current one."""
        return version[1].student if version else self._state.student

    def _untrained(self, ref: ModelRef) -> tuple[Reader, Writer]:
        return self._once(
            ref, lambda: untrained(self._kb, ref, Prompts(self._kb / "prompts"), self._masker)
        )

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
