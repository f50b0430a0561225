"""BM25 over stems, the characters of Chinese and like scripts, flags and operators."""

import re
from collections.abc import Sequence
from functools import cache

import bm25s
import numpy as np
import Stemmer
from bm25s import stopwords

from kb_distill.text.language import UNSPACED, language_name
from kb_distill.text.matching import FLAG

# The vowel signs of India's scripts are no word characters to `re`.
_TERM = re.compile(rf"([{UNSPACED}]+)|((?:[^\W{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff]){{2,}})")
_SYMBOLS = re.compile(
    rf"{FLAG}|\b[A-Za-z]+(?:[\^~]|\+\+)|%\S{{0,4}}?%|[<>=!:&|$@^~][-<>=:&|?!@#]{{1,2}}(?![-<>=:&|])"
)


@cache
def _rules(language: str) -> tuple[str, frozenset[str]]:
    """Its stemmer's name and its stop words. Without a stemmer, English terms are still stemmed."""
    name = (language_name(language) or "").lower()
    if name == "english" or name not in Stemmer.algorithms():
        return "english", frozenset(stopwords.STOPWORDS_EN_PLUS)
    return name, frozenset(getattr(stopwords, f"STOPWORDS_{name.upper()}", ()))


def terms(text: str, language: str = "en") -> list[str]:
    """Chinese has no spaces, so each character and each two neighbours are a term."""
    algorithm, stop_words = _rules(language)
    stemmer = Stemmer.Stemmer(algorithm)  # one for each call, since threads cannot share it
    found = _SYMBOLS.findall(text)
    for characters, word in _TERM.findall(text.lower().replace("µ", "μ")):
        found += [*characters, *map(str.__add__, characters, characters[1:], strict=False)]
        if word and word not in stop_words:
            found.append(stemmer.stemWord(word))
    return found


class Keywords:
    def __init__(self, texts: Sequence[str], language: str = "en") -> None:
        self._count, self._language = len(texts), language
        # The empty term, which no query has, keeps a corpus of stop words alone indexable.
        numbers = {"": 0}
        found = (terms(text, language) for text in texts)
        corpus = [[0, *(numbers.setdefault(t, len(numbers)) for t in own)] for own in found]
        self._index = bm25s.BM25()
        self._index.index((corpus, numbers), show_progress=False)

    def scores(self, query: str) -> np.ndarray:
        wanted = terms(query, self._language)
        return self._index.get_scores(wanted) if wanted else np.zeros(self._count)
