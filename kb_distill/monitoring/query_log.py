"""Masks questions and writes them down, on a thread of its own so that no answer waits for it."""

import random
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.monitoring.drift import distance_scale
from kb_distill.privacy.masking import Masker
from kb_distill.store import Query, Store

if TYPE_CHECKING:
    from kb_distill.retrieval.search import Retriever

MOST_ROWS = 100_000
_BACKLOG = 1000  # rows waiting for a busy database
_REMEMBERED = 1000  # answers that were not sampled, but may yet be rated

_masker = lru_cache(maxsize=1)(Masker)


class QueryLog:
    """`sample` is the share that is kept, or None for no log at all. `keys` are never written."""

    def __init__(
        self,
        open_store: Callable[[], AbstractContextManager[Store]],
        sample: float | None,
        days: float,
        keys: Collection[str] = (),
    ) -> None:
        self.on, self.lost = sample is not None, 0
        self._open, self._sample, self._days, self._keys = open_store, sample or 0, days, keys
        self._writer = ThreadPoolExecutor(1, "log")
        self._room = threading.Semaphore(_BACKLOG)
        self._unsampled: OrderedDict[str, Query] = OrderedDict()
        self._scale: tuple[object, Callable[[str], float | None]] | None = None

    def record(self, query: Query, passage: str, retriever: Retriever) -> None:
        """`passage` is the one that answered. It shows which words of the answer are personal."""
        if self.on:
            self._later(lambda store: self._record(store, query, passage, retriever))

    def rate(self, query: str, helpful: bool, correction: str | None) -> bool:
        """Returns whether the answer is known. One that was not sampled is logged now."""

        def write() -> bool:
            with self._open() as store:
                if unsampled := self._unsampled.pop(query, None):
                    store.log_query(unsampled)
                if not (logged := store.query(query)):
                    return False
                passage = store.chunk_text(logged.chunk)
                masked = self._mask(store, correction, passage) if correction else None
                store.rate_query(query, helpful, masked)
                return True

        return self._writer.submit(write).result()

    def expire(self) -> None:
        """Also with the log off, for the rows of earlier runs."""
        self._later(lambda store: store.expire_queries(time.time() - self._days * 86400, MOST_ROWS))

    def close(self) -> None:
        self._writer.shutdown()

    def _record(self, store: Store, query: Query, passage: str, retriever: Retriever) -> None:
        masked = replace(
            query,
            question=self._mask(store, query.question, passage),
            answer=query.answer and self._mask(store, query.answer, passage),
        )
        if random.random() < self._sample:
            measured_on = retriever, store.state.last_version
            if self._scale is None or self._scale[0] != measured_on:
                self._scale = measured_on, distance_scale(store, retriever)
            store.log_query(replace(masked, distance=self._scale[1](query.question)))
        else:
            self._unsampled[query.id] = replace(masked, sampled=False)
            if len(self._unsampled) > _REMEMBERED:
                self._unsampled.popitem(last=False)

    def _mask(self, store: Store, text: str, passage: str) -> str:
        """With training's stand-ins, so that a logged answer is still in its masked passage."""
        for key in self._keys:
            text = text.replace(key, "[key]")
        # `ingest --mask none` is a choice about one's documents, not about other people's words.
        level = "names" if store.state.mask == "names" else "data"
        return _masker(store.state.secret, level).mask(text, source=passage)

    def _later(self, write: Callable[[Store], None]) -> None:
        def run() -> None:
            try:
                with self._open() as store:
                    write(store)
            except Exception as error:  # nobody waits for this thread, so nobody else would hear
                self._lose(error)
            finally:
                self._room.release()

        if self._room.acquire(blocking=False):
            self._writer.submit(run)
        else:
            self._lose(KBError("The knowledge base has been busy for too long."))

    def _lose(self, error: Exception) -> None:
        if not self.lost:
            say(f"The query log is losing entries, but questions are still answered. {error}")
        self.lost += 1
