"""How far a question lies from the documents, on the scale of the teacher's questions."""

import random
from collections.abc import Callable
from statistics import fmean, stdev
from typing import TYPE_CHECKING

from kb_distill.store import Store
from kb_distill.store.pairs import ASKED

if TYPE_CHECKING:
    from kb_distill.retrieval.search import Retriever

_FEWEST, _MOST = 10, 100  # pairs in the reference


def distance_scale(store: Store, retriever: "Retriever") -> Callable[[str], float | None]:
    """By how many deviations a question is less near than the held-out pairs' questions.

    The log keeps this one number and no embedding, from which masked words could be recovered.
    """
    pairs = [pair for pair in store.pairs() if pair.kind != ASKED]
    random.Random(0).shuffle(pairs)
    # The embedder saw no pair, so training pairs can make up a short book's numbers.
    pairs.sort(key=lambda pair: pair.split == "train")
    if len(pairs) < _FEWEST:
        return lambda question: None
    reference = retriever.nearness([pair.question for pair in pairs[:_MOST]])
    usual, spread = fmean(reference), max(stdev(reference), 1e-6)
    return lambda question: round((usual - retriever.nearness([question])[0]) / spread, 2)
