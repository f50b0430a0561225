"""Brings documents into the store, with the vectors that search needs."""

import time
from collections.abc import Sequence
from dataclasses import asdict

from kb_distill.documents.changes import Change
from kb_distill.documents.chunk import Chunk
from kb_distill.errors import KBError
from kb_distill.models.hub import ModelRef
from kb_distill.progress import stage
from kb_distill.retrieval.encoders import Embedder
from kb_distill.store import Store, chunk_digest

_BATCH = 16  # chunks embedded between two commits


def index(store: Store, changes: Sequence[Change], embedder: ModelRef, deadline: float) -> None:
    """Stores vectors first and documents last, so that search never meets a chunk without any."""
    chunks: list[Chunk] = [*store.chunks(), *(c for change in changes for c in change.chunks)]
    done = store.embedded(embedder.key)
    missing = list({d: c for c in chunks if (d := chunk_digest(c)) not in done}.items())
    if missing:
        model = Embedder(embedder)
        with stage("Indexing") as bar:
            for start in range(0, len(missing), _BATCH):
                if start and time.monotonic() > deadline:
                    raise KBError(
                        f"The budget ran out with {len(missing) - start} chunks still to index. "
                        "Run the same command again to continue, or raise --budget."
                    )
                digests, batch = zip(*missing[start : start + _BATCH], strict=True)
                vectors = [rows.astype("<f2").tobytes() for rows in model.chunks(batch)]
                store.put_vectors(embedder.key, dict(zip(digests, vectors, strict=True)))
                bar.advance((start + len(batch)) / len(missing), f"{start + len(batch)} chunks")
    store.set(embedder=asdict(embedder))
    for change in changes:
        if change.moved_from:
            store.move_document(change.moved_from, change.path)
        else:
            store.put_document(change.path, change.sha256, change.chunks)
    store.drop_unused_vectors(embedder.key)
