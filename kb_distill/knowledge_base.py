"""The Python API. Models and torch are imported only by the calls that use them."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from kb_distill.core.errors import KBError
from kb_distill.core.results import (
    Answer,
    Ingested,
    Passage,
    Removed,
    Source,
    Status,
    Turn,
    VersionInfo,
)
from kb_distill.core.settings import ROUTES, Route, Settings, check_max_error
from kb_distill.core.workers import open_workers
from kb_distill.pipeline import status
from kb_distill.store import Pair, Store, StoredChunk, removal, versions
from kb_distill.text.question_file import as_typed, read_questions

if TYPE_CHECKING:
    from kb_distill.answering.answerer import Answerer
    from kb_distill.answering.citing import Piece

StrPath = str | PathLike[str]


class KnowledgeBase:
    """A folder with documents, their index, and the students distilled from them.

    >>> kb = KnowledgeBase("kb")
    >>> kb.ingest(["book.pdf"], budget="30m")
    >>> kb.ask("Who wrote it?").reply

    Models stay loaded between calls. A mistake that the user can put right raises `KBError`.
    """

    def __init__(self, folder: StrPath, *, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise KBError(f"threads must be at least 1, not {threads}.")
        self.folder = Path(folder).expanduser().absolute()
        self.threads = threads
        self._answerer: Answerer | None = None

    def ingest(self, paths: StrPath | Iterable[StrPath] = (), **options: Any) -> Ingested:
        """Reads, indexes, labels, trains and calibrates. `options` are the fields of `Settings`.

        Without paths, it goes on with the documents that it has.
        """
        from kb_distill.documents.folders import count_by_type
        from kb_distill.pipeline.changes import find_files, read_changes

        started = time.monotonic()
        options = {name: value for name, value in options.items() if value is not None}
        exclude = Settings(**options).exclude  # a mistake is told before anything is made
        given = [paths] if isinstance(paths, str | PathLike) else paths
        named = [Path(path).expanduser() for path in given]
        found = find_files(named, exclude)
        self._answerer = None
        with (
            open_workers(options.get("ray"), self.threads) as workers,
            self.store(create=bool(named)) as store,
            self.only_writer(),
        ):
            settings = Settings(**{**store.state.training, **options})
            changes = read_changes(named, found, store, settings, workers)
            self._prepare_models()
            from kb_distill.pipeline.method import ingest

            seconds = ingest(store, changes, settings, started, workers)
        notes = {name: getattr(changes, name) for name in ("failures", "warnings", "gone")}
        notes["skipped"] = [path.as_posix() for path in changes.skipped]
        notes["skipped_by_type"] = count_by_type(changes.skipped)
        notes["excluded"] = [path.as_posix() for path in found.excluded]
        return Ingested(**vars(self.status()), seconds=round(seconds, 1), **notes)

    def ask(
        self,
        question: str,
        route: Route = "auto",
        *,
        closed_book: bool = False,
        written: bool = False,
        history: Sequence[Turn | Answer] = (),
        stream: Callable[[str, list[Source]], None] | None = None,
    ) -> Answer:
        """`route` is auto, student, teacher, starter or base. Only auto ever declines.

        `history` holds the earlier answers of a conversation, so that a follow-up is understood.
        `stream` is given each part of a written reply, with its sources, as soon as it is ready.
        """
        typed = as_typed(question)
        if route not in ROUTES:
            raise KBError(f"Unknown route {route!r}. Choose one of {', '.join(ROUTES)}.")
        if closed_book and (written or route in ("teacher", "starter")):
            raise KBError("Only the student learnt the book. Ask it, or --route base.")
        answerer = self.load()
        with self.store() as store:
            active = versions.active_version(store)
        if closed_book:
            return replace(answerer.recall(typed, route, active), question=question)

        def emit(piece: Piece) -> None:
            if stream:
                stream(piece.text, [citation.source for citation in piece.citations])

        outcome = answerer.ask(typed, route, active, written=written, history=history, emit=emit)
        return replace(outcome.answer, question=question)

    def search(self, query: str, k: int = 5) -> list[Passage]:
        """The passages that `ask` would rank first."""
        typed = as_typed(query)
        if k < 1:
            raise KBError(f"k must be at least 1, not {k}.")
        return [
            Passage(c.doc, c.page, c.page_end, c.section, c.text, round(hit.score, 4))
            for hit in self.load().retriever.search(typed, k)
            for c in [hit.chunk]
        ]

    def remove(self, document: StrPath, *, purge: bool = False) -> Removed:
        """Takes a document out. `purge` also deletes the versions that learnt from it."""
        self._answerer = None
        with self.store() as store, self.only_writer():
            return removal.remove(store, str(document), with_versions=purge)

    def calibrate(self, questions: StrPath | None = None, max_error: float | None = None) -> Status:
        """Makes a new version of the active student, with its threshold set on these questions.

        They are kept, and calibrate each later student, until this is called without any.
        """
        check_max_error(max_error)
        own = read_questions(Path(questions), answers=True) if questions else []
        with self.store() as store, self.only_writer():
            versions.find_version(store, None)
            answerer = self.load()
            from kb_distill.pipeline.judging import recalibrate

            before = store.state
            bound = None if max_error == 1 else max_error or before.max_error
            asked = [(question.question, question.answers) for question in own]
            recalibrate(
                store, answerer, replace(before, max_error=bound, calibration_questions=asked)
            )
        return self.status()

    def promote(self, version: str) -> str:
        with self.store() as store:
            name, _ = versions.find_version(store, version)
            versions.activate(store, name)
        return name

    def rollback(self) -> str:
        """Returns the version that is now active."""
        with self.store() as store:
            return versions.roll_back(store)

    def versions(self) -> list[VersionInfo]:
        with self.store() as store:
            return status.list_versions(store)

    def chunks(self) -> list[StoredChunk]:
        with self.store() as store:
            return store.chunks()

    def pairs(self) -> list[Pair]:
        with self.store() as store:
            return store.pairs()

    def status(self) -> Status:
        with self.store() as store:
            return status.status(store)

    def load(self) -> "Answerer":  # noqa: UP037 (bare, it would break `inspect.signature`)
        """Opens the index now, rather than at the first question."""
        if self._answerer is None:
            with self.store() as store:
                if not store.documents():
                    raise KBError(
                        f"{self.folder} holds no documents. Run `kb-distill ingest PATH`."
                    )
                self._prepare_models()
                from kb_distill.answering.answerer import Answerer

                self._answerer = Answerer(store)
        return self._answerer

    def _prepare_models(self) -> None:
        import torch

        if self.threads:
            torch.set_num_threads(self.threads)

    @contextmanager
    def store(self, *, create: bool = False) -> Iterator[Store]:
        try:
            with closing(Store(self.folder, create=create)) as store:
                yield store
        except (sqlite3.DatabaseError, OSError) as error:
            raise KBError(
                f"Cannot use the knowledge base in {self.folder}: {error}. Check that it is a "
                "folder of kb-distill's that you can write to, and that the disk has room."
            ) from error

    @contextmanager
    def only_writer(self) -> Iterator[None]:
        try:
            held = FileLock(self.folder / "ingest.lock").acquire(timeout=0)
        except Timeout as error:
            raise KBError(f"Another ingest is changing {self.folder}. Wait for it.") from error
        with held:
            yield
