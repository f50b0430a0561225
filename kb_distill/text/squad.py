"""How answers and replies are scored. For reports only: SQuAD's token F1 drops every symbol."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable

from kb_distill.text.language import HAN

RIGHT = 0.5  # the F1 from which an answer counts as right

_ARTICLES = {"a", "an", "the"}
_STRAIGHT = str.maketrans("‘’“”", "''\"\"")
_HAN = re.compile(f"([{HAN}])")


def words(text: str) -> list[str]:
    """Lower-case words, without punctuation or articles. A Chinese character is a word."""
    kept = "".join(
        char
        for char in text.lower()
        if char not in string.punctuation and not unicodedata.category(char).startswith("P")
    )
    return [word for word in _HAN.sub(r" \1 ", kept).split() if word not in _ARTICLES]


def f1(answer: str | None, gold: str) -> float:
    """From 0 to 1. No answer scores 0."""
    given, wanted = words(answer or ""), words(gold)
    shared = sum((Counter(given) & Counter(wanted)).values())
    return 2 * shared / (len(given) + len(wanted)) if shared else 0.0


def best_f1(answer: str | None, golds: Iterable[str]) -> float:
    return max((f1(answer, gold) for gold in golds), default=0.0)


def holds(reply: str | None, golds: Iterable[str]) -> bool:
    """Whether the words of one of the answers stand in the reply, together and in order."""
    text = f" {' '.join(words(reply or ''))} "
    return any(f" {' '.join(words(gold))} " in text for gold in golds if words(gold))


def points_made(reply: str | None, points: Iterable[Iterable[str]]) -> list[bool]:
    """For each point, whether one of its wordings is there, whatever its case, spaces or quotes."""

    def plain(text: str) -> str:
        return " ".join(text.translate(_STRAIGHT).casefold().split())

    text = plain(reply or "")
    return [any(plain(wording) in text for wording in point) for point in points]
