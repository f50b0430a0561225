"""The Python API. Models and torch are imported only by the calls that use them."""

import sqlite3
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from kb_distill.errors import KBError
from kb_distill.results import Answer, Ingested, Passage, Status
from kb_distill.settings import DEFAULT_MODELS, MAX_QUESTION_CHARS, ROUTES, Settings
from kb_distill.store import Pair, Store, StoredChunk
from kb_distill.versions import active_version

if TYPE_CHECKING:
    from kb_distill.answering.answerer import Answerer

StrPath = str | PathLike[str]


class KnowledgeBase:
    """A folder with documents, their index, and the students distilled from them.

    >>> kb = KnowledgeBase("kb")
    >>> kb.ingest(["book.pdf"], budget="30m")
    >>> kb.ask("Who wrote it?").answer

    Models stay loaded between calls. A mistake that the user can put right raises `KBError`.
    """

    def __init__(self, folder: StrPath, *, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise KBError(f"threads must be at least 1, not {threads}.")
        self.folder = Path(folder).expanduser().absolute()
        self._threads = threads
        self._answerer: Answerer | None = None

    def ingest(self, paths: StrPath | Iterable[StrPath], **options: Any) -> Ingested:
        """Reads, indexes, labels, trains and calibrates. `options` are the fields of `Settings`."""
        from kb_distill.documents.changes import read_changes
        from kb_distill.documents.files import find_documents

        started = time.monotonic()
        settings = Settings(**options)
        given = [paths] if isinstance(paths, str | PathLike) else paths
        found = find_documents(Path(path).expanduser() for path in given)
        self._answerer = None
        with self._store(create=True) as store, self._only_writer():
            changes, failures = read_changes(found, store.documents(), self.folder)
            self._prepare_models()
            from kb_distill.pipeline import ingest

            seconds = ingest(self.folder, store, changes, settings, started)
        return Ingested(**vars(self.status()), seconds=round(seconds, 1), failures=failures)

    def ask(self, question: str, route: str = "auto") -> Answer:
        """`route` is auto, student, teacher or base. Only auto ever declines."""
        check_question(question)
        if route not in ROUTES:
            raise KBError(f"Unknown route {route!r}. Choose one of {', '.join(ROUTES)}.")
        return replace(self._open().ask(_as_typed(question), route), question=question)

    def search(self, query: str, k: int = 5) -> list[Passage]:
        """The passages that `ask` would rank first."""
        check_question(query)
        if k < 1:
            raise KBError(f"k must be at least 1, not {k}.")
        return [
            Passage(c.doc, c.page, c.page_end, c.section, c.text, round(hit.score, 4))
            for hit in self._open().retriever.search(_as_typed(query), k)
            for c in [hit.chunk]
        ]

    def load(self) -> None:
        """Opens the index now, rather than at the first question."""
        self._open()

    def chunks(self) -> list[StoredChunk]:
        with self._store() as store:
            return store.chunks()

    def pairs(self) -> list[Pair]:
        with self._store() as store:
            return store.pairs()

    def status(self) -> Status:
        with self._store() as store:
            name, version = active_version(self.folder, store) or (None, None)
            return Status(
                documents=len(store.documents()),
                chunks=len(store.chunks()),
                labelled_chunks=len(store.labellings()),
                pairs=len(store.pairs()),
                active_version=name,
                dropped=store.drops(),
                models={role: ref["name"] for role in DEFAULT_MODELS if (ref := store.get(role))},
                threshold=version.threshold if version else None,
                scorecard=version.scorecard if version else None,
            )

    def _open(self) -> "Answerer":
        if self._answerer is None:
            with self._store() as store:
                if not store.documents():
                    raise KBError(
                        f"{self.folder} holds no documents. Run `kb-distill ingest PATH`."
                    )
                self._prepare_models()
                from kb_distill.answering.answerer import Answerer

                self._answerer = Answerer(self.folder, store)
        return self._answerer

    def _prepare_models(self) -> None:
        import torch
        from transformers.utils import logging

        logging.disable_progress_bar()
        if self._threads:
            torch.set_num_threads(self._threads)

    @contextmanager
    def _store(self, *, create: bool = False) -> Iterator[Store]:
        try:
            with closing(Store(self.folder, create=create)) as store:
                yield store
        except (sqlite3.DatabaseError, OSError) as error:
            raise KBError(
                f"Cannot use the knowledge base in {self.folder}: {error}. Check that it is a "
                "folder of kb-distill's that you can write to, and that the disk has room."
            ) from error

    @contextmanager
    def _only_writer(self) -> Iterator[None]:
        try:
            held = FileLock(self.folder / "ingest.lock").acquire(timeout=0)
        except Timeout as error:
            raise KBError(f"Another ingest is running in {self.folder}. Wait for it.") from error
        with held:
            yield


def _as_typed(question: str) -> str:
    """Pasted text brings decomposed accents and no-break spaces, which models read differently."""
    return unicodedata.normalize("NFC", question).replace("\xa0", " ")


def check_question(question: str) -> None:
    if not question.strip():
        raise KBError("The question is empty. Write one.")
    if len(question) > MAX_QUESTION_CHARS:
        raise KBError(f"The question is over {MAX_QUESTION_CHARS} characters long. Shorten it.")
    if any("\ud800" <= char <= "\udfff" for char in question):
        raise KBError("The question is not valid Unicode. Send it as UTF-8.")
