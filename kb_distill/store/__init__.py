"""The SQLite file that holds a knowledge base's documents, chunks, vectors and pairs."""

from kb_distill.store.documents import DocumentStore, StoredChunk, StoredDocument, chunk_digest
from kb_distill.store.pairs import Labelling, NewPair, Pair, PairStore
from kb_distill.store.queries import Query, QueryStore
from kb_distill.store.schema import FILE_NAME, FORMAT_VERSION


class Store(DocumentStore, PairStore, QueryStore):
    """Each method that writes is one transaction, or part of an enclosing `transaction()`."""


__all__ = [
    "FILE_NAME",
    "FORMAT_VERSION",
    "Labelling",
    "NewPair",
    "Pair",
    "Query",
    "Store",
    "StoredChunk",
    "StoredDocument",
    "chunk_digest",
]
