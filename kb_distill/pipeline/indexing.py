"""Brings documents into the store, with the vectors that search needs."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.core.progress import stage
from kb_distill.core.workers import Workers
from kb_distill.documents.chunking import split_to_fit
from kb_distill.models.hub import ModelRef
from kb_distill.pipeline.changes import Change, Changes
from kb_distill.retrieval.encoders import Embedder
from kb_distill.store import Store, chunk_digest
from kb_distill.store.evaluations import evaluation_folder
from kb_distill.store.people import reattach
from kb_distill.store.removal import reading_folder

_BATCH = 16  # chunks embedded between two commits


def contents(store: Store, changes: Changes) -> list[Change]:
    """Every document as it will be once the changes are made."""
    chunks = defaultdict(list)
    for chunk in store.chunks():
        chunks[chunk.doc].append(chunk)
    documents = {
        path: Change(path, document.sha256, chunks[document.name], document.cutting)
        for document in store.documents()
        if document not in changes.pruned
        for path in [changes.moved.get(document.path, document.path)]
    }
    return list((documents | {change.path: change for change in changes.read}).values())


@contextmanager
def index(
    store: Store,
    changes: Changes,
    ref: ModelRef,
    deadline: float,
    workers: Workers,
) -> Iterator[None]:
    """Stores the vectors as they are made, and then switches to the new state in one transaction.

    Search thus never meets a chunk without vectors, nor a mixture of old and new. What the
    caller does inside the `with` is part of that transaction.
    """
    # Another embedder has to read every document, and may read fewer tokens of a chunk.
    documents = changes.read if store.state.embedder == ref else contents(store, changes)
    if documents:
        documents = _fitted(documents, Embedder(ref))
        _embed(store, [c for d in documents for c in d.chunks], ref, deadline, workers)
    if changes.pruned:
        shutil.rmtree(evaluation_folder(store.folder), ignore_errors=True)
    with store.transaction():
        for old, new in changes.moved.items():
            store.move_document(old, new)
        for document in documents:
            store.put_document(document.path, document.sha256, document.chunks, document.cutting)
        store.remove_documents(changes.pruned)
        store.drop_unused_vectors(ref.key)
        store.update(chunk_size=changes.chunk_size)
        yield
        reattach(store)
    shutil.rmtree(reading_folder(store.folder), ignore_errors=True)


def _fitted(documents: list[Change], embedder: Embedder) -> list[Change]:
    return [
        replace(d, chunks=[piece for c in d.chunks for piece in split_to_fit(c, embedder.fits)])
        for d in documents
    ]


def _embed(
    store: Store, chunks: list[Chunk], ref: ModelRef, deadline: float, workers: Workers
) -> None:
    done = store.embedded(ref.key)
    missing = list({d: c for c in chunks if (d := chunk_digest(c)) not in done}.items())
    batches = (dict(missing[start : start + _BATCH]) for start in range(0, len(missing), _BATCH))
    results, left = workers.map(partial(_Embedding, ref), batches), len(missing)
    with stage("Indexing") as bar, closing(results):
        for vectors in results:
            store.put_vectors(ref.key, vectors)
            left -= len(vectors)
            bar.advance(1 - left / len(missing), f"{len(missing) - left} chunks")
            if left and time.monotonic() > deadline:
                raise KBError(
                    f"The budget ran out with {left} chunks still to index. "
                    "Run the same command again to continue, or raise --budget."
                )


class _Embedding:
    def __init__(self, ref: ModelRef) -> None:
        self._model = Embedder(ref)

    def __call__(self, batch: dict[str, Chunk]) -> dict[str, bytes]:
        rows = zip(batch, self._model.chunks(list(batch.values())), strict=True)
        return {digest: vectors.astype("<f2").tobytes() for digest, vectors in rows}
