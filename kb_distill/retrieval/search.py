"""Ranks chunks for a query: keywords and embeddings make a shortlist, and a reranker orders it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from kb_distill.retrieval.encoders import Embedder, Reranker, titled
from kb_distill.store import Store, StoredChunk
from kb_distill.text.keywords import Keywords
from kb_distill.text.sentences import sentence_spans

SHORTLIST = 6
_BEFORE, _AFTER = 2, 3  # chunks on either side of a hit, into which a list or a table may run


@dataclass(frozen=True)
class Sentence:
    text: str
    span: tuple[int, int]  # in its chunk
    relevance: float


@dataclass(frozen=True)
class Hit:
    chunk: StoredChunk
    score: float  # comparable only among one query's hits
    relevance: float  # the reranker's log-odds that the chunk answers; -inf past the shortlist
    rate: Callable[[Sequence[str]], Iterable[float]]  # the relevance of other texts to the query
    place: int = 0  # among all chunks, in reading order
    around: Mapping[int, StoredChunk] = field(default_factory=dict)  # its neighbours, by place

    @cached_property
    def sentences(self) -> list[Sentence]:
        """Rated only when asked for, since few hits are read."""
        spans = sentence_spans(self.chunk.text) or [(0, len(self.chunk.text))]
        texts = [self.chunk.text[start:end] for start, end in spans]
        return list(map(Sentence, texts, spans, map(float, self.rate(texts)), strict=True))


class Retriever:
    """A snapshot of the store's chunks. The keyword index is rebuilt from them on opening."""

    def __init__(self, store: Store) -> None:
        with store.transaction(write=False):  # an ingest may be changing it
            self.chunks = store.chunks()
            embedder, reranker = store.state.embedder, store.state.reranker
            language = store.state.language
            stored = store.vectors(embedder.key, [chunk.digest for chunk in self.chunks])
            blocks = [np.frombuffer(block, "<f2") for block in stored]
        self.embedder, self.reranker = Embedder(embedder), Reranker(reranker)
        self._keywords = Keywords([titled(chunk) for chunk in self.chunks], language)
        width = self.embedder.queries([""]).shape[1]
        self._vectors = np.concatenate(blocks, dtype=np.float32).reshape(-1, width)
        self._starts = np.cumsum([0, *(len(block) // width for block in blocks)])

    def search(self, query: str, k: int) -> list[Hit]:
        """The best `k`, best first. The order does not depend on `k`."""
        likeness = self._likeness(self.embedder.queries([query])[0])
        scores = self._first_stage(query, likeness)
        order = np.argsort(-scores, kind="stable")[: max(k, SHORTLIST)]
        relevance = np.full(len(scores), -np.inf)
        shortlist = order[:SHORTLIST]
        texts = [titled(self.chunks[i]) for i in shortlist]
        relevance[shortlist] = self.reranker.relevance(query, texts)
        # The rest count as the least relevant of the shortlist, and so stay below it.
        scores += np.maximum(relevance, relevance[shortlist].min())
        rate = self.rater(query)
        return [
            Hit(self.chunks[i], float(scores[i]), float(relevance[i]), rate, i, self._around(i))
            for i in sorted(order.tolist(), key=lambda i: -scores[i])[:k]
        ]

    def rater(self, query: str) -> Callable[[Sequence[str]], list[float]]:
        """Gives the relevance of texts to the query, and rates none twice."""
        rated: dict[str, float] = {}

        def rate(texts: Sequence[str]) -> list[float]:
            if new := [text for text in dict.fromkeys(texts) if text not in rated]:
                rated.update(zip(new, self.reranker.relevance(query, new).tolist(), strict=True))
            return [rated[text] for text in texts]

        return rate

    def shortlists(self, queries: Sequence[str]) -> list[list[StoredChunk]]:
        """For each query, the chunks that would go to the reranker. Far cheaper than `search`."""
        scores = (
            self._first_stage(query, self._likeness(vector))
            for query, vector in zip(queries, self.embedder.queries(queries), strict=True)
        )
        return [[self.chunks[i] for i in np.argsort(-row)[:SHORTLIST]] for row in scores]

    def nearness(self, queries: Sequence[str]) -> list[float]:
        """Each query's cosine with the nearest chunk or sentence."""
        return [float(self._likeness(vector).max()) for vector in self.embedder.queries(queries)]

    def _around(self, place: int) -> dict[int, StoredChunk]:
        near = range(max(place - _BEFORE, 0), min(place + _AFTER + 1, len(self.chunks)))
        return {other: self.chunks[other] for other in near if other != place}

    def _likeness(self, vector: np.ndarray) -> np.ndarray:
        """Through torch, since numpy's own threads would go on spinning against torch's."""
        return torch.from_numpy(self._vectors).mv(torch.from_numpy(vector)).numpy()

    def _first_stage(self, query: str, likeness: np.ndarray) -> np.ndarray:
        """The sum of three z-scores: keywords, the whole chunk, and its best sentence."""
        starts = self._starts[:-1]
        sentences = likeness.copy()
        sentences[starts] = -1
        keywords = self._keywords.scores(query)
        signals = np.stack([keywords, likeness[starts], np.maximum.reduceat(sentences, starts)])
        centred = signals - signals.mean(axis=1, keepdims=True)
        return (centred / (centred.std(axis=1, keepdims=True) + 1e-9)).sum(axis=0)
