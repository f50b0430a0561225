"""Keeps a running server in step with its knowledge base, which other processes change."""

import threading
from dataclasses import dataclass

from kb_distill.answering.answerer import Answerer
from kb_distill.core.errors import KBError
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.monitoring.trial import end_trial, running_trial
from kb_distill.retrieval.search import Retriever
from kb_distill.server.lengths import TokenLimit
from kb_distill.store.state import Trial
from kb_distill.store.versions import Version, active_version, find_version


@dataclass(frozen=True)
class Snapshot:
    """All that one question is answered from."""

    index: str  # a digest
    answerer: Answerer
    retriever: Retriever
    limit: TokenLimit
    active: str | None
    trial: Trial | None
    versions: dict[str, Version]  # the active one, and a trial's candidate

    def version(self, name: str | None) -> tuple[str, Version] | None:
        return (name, self.versions[name]) if name else None


class Reloader:
    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb = kb
        self._lock = threading.Lock()
        self._answerer: Answerer | None = None
        self._index: str | None = None
        self._models: object = None
        self._served: set[str] = set()

    def now(self) -> Snapshot:
        """Asks the store every time, so that no question sees what has already been removed."""
        with self._lock, self._kb.store() as store:
            with store.transaction(write=False):
                index, active = store.index_digest(), active_version(store)
                trial, state = running_trial(store), store.state
                lapsed = state.trial and not trial
            if lapsed:  # or a rollback would bring it back
                end_trial(store)
            if index != self._index and not store.documents():
                raise KBError(
                    "The knowledge base holds no documents. Add some in the page's Documents "
                    "view, or run `kb-distill ingest PATH`."
                )
            # An answerer holds on to its models, and to the masking of what a teacher is sent.
            models = state.teachers, state.student, state.language, state.mask
            if self._answerer is None or models != self._models:
                self._answerer, self._limit = Answerer(store), TokenLimit(state.student)
            elif index != self._index:
                self._answerer.retriever = Retriever(store)
            self._index, self._models = index, models
            versions = dict([active] if active else [])
            if trial:
                versions[trial.candidate] = find_version(store, trial.candidate)[1]
            self._served |= versions.keys()
            answerer, name = self._answerer, active[0] if active else None
            return Snapshot(index, answerer, answerer.retriever, self._limit, name, trial, versions)

    def unload_unused(self, now: Snapshot) -> None:
        """A question under way keeps its own hold on a model, and so finishes."""
        with self._lock:
            for name in self._served - now.versions.keys():
                now.answerer.unload(name)
