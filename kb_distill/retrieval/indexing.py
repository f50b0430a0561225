"""Brings documents into the store, with the vectors that search needs."""

import shutil
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, replace

from kb_distill.documents.changes import Change, Changes
from kb_distill.documents.chunk import Chunk
from kb_distill.documents.chunking import split_to_fit
from kb_distill.errors import KBError
from kb_distill.evaluation.stored import evaluation_folder
from kb_distill.models.hub import ModelRef
from kb_distill.progress import stage
from kb_distill.retrieval.encoders import Embedder
from kb_distill.store import Store, chunk_digest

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


def index(store: Store, changes: Changes, models: Mapping[str, ModelRef], deadline: float) -> None:
    """Stores the vectors as they are made, and then switches to the new state in one transaction.

    Search thus never meets a chunk without vectors, nor a mixture of old and new.
    """
    ref = models["embedder"]
    # Another embedder has to read every document, and may read fewer tokens of a chunk.
    same = (last := store.get("embedder")) and ModelRef(**last) == ref
    documents = changes.read if same else contents(store, changes)
    if documents:
        embedder = Embedder(ref)
        documents = [
            replace(d, chunks=[piece for c in d.chunks for piece in split_to_fit(c, embedder.fits)])
            for d in documents
        ]
        _embed(store, [c for d in documents for c in d.chunks], embedder, ref.key, deadline)
    if changes.pruned:
        shutil.rmtree(evaluation_folder(store.folder), ignore_errors=True)
    with store.transaction():
        for old, new in changes.moved.items():
            store.move_document(old, new)
        for document in documents:
            store.put_document(document.path, document.sha256, document.chunks, document.cutting)
        store.remove_documents(changes.pruned)
        store.drop_unused_vectors(ref.key)
        store.set(chunk_size=changes.chunk_size, **{role: asdict(m) for role, m in models.items()})


def _embed(store: Store, chunks: list[Chunk], model: Embedder, key: str, deadline: float) -> None:
    done = store.embedded(key)
    missing = list({d: c for c in chunks if (d := chunk_digest(c)) not in done}.items())
    with stage("Indexing") as bar:
        for start in range(0, len(missing), _BATCH):
            if start and time.monotonic() > deadline:
                raise KBError(
                    f"The budget ran out with {len(missing) - start} chunks still to index. "
                    "Run the same command again to continue, or raise --budget."
                )
            digests, batch = zip(*missing[start : start + _BATCH], strict=True)
            vectors = [rows.astype("<f2").tobytes() for rows in model.chunks(batch)]
            store.put_vectors(key, dict(zip(digests, vectors, strict=True)))
            bar.advance((start + len(batch)) / len(missing), f"{start + len(batch)} chunks")
