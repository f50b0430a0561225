"""Ranks chunks for a query: keywords and embeddings make a shortlist, and a reranker orders it."""

from collections.abc import Sequence
from dataclasses import dataclass

import bm25s
import numpy as np
import Stemmer

from kb_distill.models.hub import ModelRef
from kb_distill.retrieval.encoders import Embedder, Reranker, titled
from kb_distill.store import Store, StoredChunk

SHORTLIST = 6


@dataclass(frozen=True)
class Hit:
    chunk: StoredChunk
    score: float  # comparable only among one query's hits
    relevance: float  # the reranker's log-odds that the chunk answers; -inf past the shortlist
    sentence_scores: Sequence[float]  # the likeness of each of its sentences to the query


class Retriever:
    """A snapshot of the store's chunks. The keyword index is rebuilt from them on opening."""

    def __init__(self, store: Store) -> None:
        self.chunks = store.chunks()
        embedder = ModelRef(**store.get("embedder"))
        self._embedder = Embedder(embedder)
        self._reranker = Reranker(ModelRef(**store.get("reranker")))
        self._stemmer = Stemmer.Stemmer("english")
        self._keywords = bm25s.BM25()
        # The empty term, which no query has, keeps a corpus of stop words alone indexable.
        terms = [[*words, ""] for words in self._terms([titled(c) for c in self.chunks])]
        self._keywords.index(terms, show_progress=False)

        width = self._embedder.queries([""]).shape[1]
        stored = store.vectors(embedder.key)
        blocks = [np.frombuffer(stored[c.digest], "<f2").reshape(-1, width) for c in self.chunks]
        self._vectors = np.concatenate(blocks, dtype=np.float32)
        self._starts = np.cumsum([0, *map(len, blocks)])

    def search(self, query: str, k: int) -> list[Hit]:
        """The best `k`, best first. The order does not depend on `k`."""
        likeness = self._vectors @ self._embedder.queries([query])[0]
        scores = self._first_stage(query, likeness)
        order = np.argsort(-scores, kind="stable")[: max(k, SHORTLIST)]
        relevance = np.full(len(scores), -np.inf)
        shortlist = order[:SHORTLIST]
        relevance[shortlist] = self._reranker.relevance(query, [titled(self.chunks[i]) for i in shortlist])
        # The rest count as the least relevant of the shortlist, and so stay below it.
        scores += np.maximum(relevance, relevance[shortlist].min())
        return [
            Hit(
                self.chunks[i],
                float(scores[i]),
                float(relevance[i]),
                likeness[self._starts[i] + 1 : self._starts[i + 1]].tolist(),
            )
            for i in sorted(order, key=lambda i: -scores[i])[:k]
        ]

    def shortlists(self, queries: Sequence[str]) -> list[list[StoredChunk]]:
        """For each query, the chunks that would go to the reranker. Far cheaper than `search`."""
        scores = (
            self._first_stage(query, self._vectors @ vector)
            for query, vector in zip(queries, self._embedder.queries(queries), strict=True)
        )
        return [[self.chunks[i] for i in np.argsort(-row)[:SHORTLIST]] for row in scores]

    def _first_stage(self, query: str, likeness: np.ndarray) -> np.ndarray:
        """The sum of three z-scores: keywords, the whole chunk, and its best sentence."""
        starts = self._starts[:-1]
        sentences = likeness.copy()
        sentences[starts] = -1
        (terms,) = self._terms([query])
        keywords = self._keywords.get_scores(terms) if terms else np.zeros(len(starts))
        signals = np.stack([keywords, likeness[starts], np.maximum.reduceat(sentences, starts)])
        centred = signals - signals.mean(axis=1, keepdims=True)
        return (centred / (centred.std(axis=1, keepdims=True) + 1e-9)).sum(axis=0)

    def _terms(self, texts: list[str]) -> list[list[str]]:
        terms = bm25s.tokenize(
            texts, stopwords="en_plus", stemmer=self._stemmer, return_ids=False, show_progress=False
        )
        return [[term for term in text if term] for text in terms]
