"""BM25 over English stems and Chinese characters, flags and operators."""

import re
from collections.abc import Sequence

import bm25s
import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN_PLUS

from kb_distill.text.language import HAN
from kb_distill.text.matching import FLAG

_TERM = re.compile(rf"([{HAN}]+)|([^\W{HAN}]{{2,}})")
_SYMBOLS = re.compile(
    rf"{FLAG}|\b[A-Za-z]+(?:[\^~]|\+\+)|%\S{{0,4}}?%|[<>=!:&|$@^~][-<>=:&|?!@#]{{1,2}}(?![-<>=:&|])"
)
_STOP_WORDS = frozenset(STOPWORDS_EN_PLUS)


def terms(text: str) -> list[str]:
    """Chinese has no spaces, so each character and each two neighbours are a term."""
    stemmer = Stemmer.Stemmer("english")  # one for each call, since threads cannot share it
    found = _SYMBOLS.findall(text)
    for characters, word in _TERM.findall(text.lower()):
        found += [*characters, *map(str.__add__, characters, characters[1:])]
        if word and word not in _STOP_WORDS:
            found.append(stemmer.stemWord(word))
    return found


class Keywords:
    def __init__(self, texts: Sequence[str]) -> None:
        self._count = len(texts)
        # The empty term, which no query has, keeps a corpus of stop words alone indexable.
        numbers = {"": 0}
        corpus = [[0, *(numbers.setdefault(t, len(numbers)) for t in terms(x))] for x in texts]
        self._index = bm25s.BM25()
        self._index.index((corpus, numbers), show_progress=False)

    def scores(self, query: str) -> np.ndarray:
        wanted = terms(query)
        return self._index.get_scores(wanted) if wanted else np.zeros(self._count)
