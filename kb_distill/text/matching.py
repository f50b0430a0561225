"""Whether two texts say the same, for every decision that the product makes about an answer.

Texts are compared as whole tokens. Case and sentence punctuation are ignored, but what changes a
command or a quantity is not: `-a` is not `-A`, 2.5 is not 25, -80 is not 80, and `!=` is a word.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from kb_distill.core.chunk import Chunk
from kb_distill.text.language import UNSPACED
from kb_distill.text.question_words import POLES

_LETTER = rf"[^\W\d{UNSPACED}⁰¹²³⁴-⁹¼-¾]"
_IN_WORD = rf"(?:{_LETTER}|\d)"
FLAG = r"(?<![A-Za-z0-9)\]%+-])(?:--?|\+)[A-Za-z][A-Za-z0-9_-]*(?<!-)"
OPERATOR = r"<<?-|->|::+|[!:]?=+|[%&*+/<=>@\\^|~$#]+"
_TOKEN = re.compile(
    rf"(?P<flag>{FLAG})"
    r"|(?P<number>(?:(?<![A-Za-z0-9)\]%+-])[-+])?"
    r"(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:[.,:]\d+)*|(?<![\w.])\.\d+))"
    rf"|(?P<word>{_LETTER}{_IN_WORD}*(?:(?:\.|'(?!s\b)){_IN_WORD}+)*(?:\+\+|#)?"
    rf"|[{UNSPACED}])(?:'s\b)?"
    rf"|(?P<symbol>{OPERATOR}|\S)"
)
_THOUSANDS = re.compile(r",(?=\d{3}(?!\d))")
# Each replaces one character by one, so that a token's place stays that in the original.
_TYPED = str.maketrans(
    {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)}
    | {"−": "-", "‐": "-", "‑": "-", "’": "'", "µ": "μ"}
)
_MARKUP = re.compile(r"(?<![\w*])(\*{1,2}|_)(?=[^\W_])([^\n*]{0,200}?[^\s*_])\1(?![\w*])")
_ESCAPE = re.compile(r"\\(?=[!-/:-@\[\]-`{-~])")
_POLES = {"yes", "no", "是", "否", "是 的", "不 是"}


class Token(NamedTuple):
    text: str
    start: int
    end: int
    exact: bool  # a number, flag or symbol, for which nothing else will do


@lru_cache(maxsize=4096)
def tokens(text: str) -> tuple[Token, ...]:
    """Without articles and punctuation, unless the text is nothing else, as `;` or `A` is."""
    every = list(_scan(text))
    return tuple([token for token, counts in every if counts] or [token for token, _ in every])


def _scan(text: str) -> Iterator[tuple[Token, bool]]:
    typed = _MARKUP.sub(lambda m: m[2].center(len(m[0])), text.translate(_TYPED))
    escapes = {match.start() for match in _ESCAPE.finditer(typed)}
    places = [place for place in range(len(typed)) if place not in escapes]
    opening = True
    for match in _TOKEN.finditer(_ESCAPE.sub("", typed)):
        kind = match.lastgroup or ""
        piece, counts = match[kind], True
        if kind == "word":
            # "A" is an article only where a sentence opens: elsewhere it is a vitamin or a grade.
            counts = piece.lower() not in ("a", "an", "the") or (piece == "A" and not opening)
            piece = unicodedata.normalize("NFKC", piece).casefold()
        elif kind == "number":
            piece = _THOUSANDS.sub("", piece).removeprefix("+")
        elif kind == "symbol" and not re.fullmatch(OPERATOR, piece):
            counts = piece != "`" and unicodedata.category(piece)[0] in "SN"
        opening = piece in ".!?:"
        start, end = places[match.start()], places[match.end() - 1] + 1
        yield Token(piece, start, end, kind != "word"), counts


def key(text: str) -> str:
    """Equal for texts that differ only in what matching ignores."""
    return " ".join(token.text for token in tokens(text))


def find(text: str, phrase: str) -> list[tuple[int, int]]:
    """Each place where the phrase's tokens stand in the text, together and in order."""
    wanted = [token.text for token in tokens(phrase)]
    bare = not any(counts for _, counts in _scan(phrase))
    there = [token for token, _ in _scan(text)] if bare else tokens(text)
    texts = [token.text for token in there]
    return [
        (there[first].start, there[first + len(wanted) - 1].end)
        for first in range(len(texts) if wanted else 0)
        if texts[first : first + len(wanted)] == wanted
    ]


def contains(text: str, phrase: str) -> bool:
    return bool(find(text, phrase))


def overlap(text: str, phrase: str) -> float:
    """The share of the phrase's tokens that are anywhere in the text."""
    wanted, present = tokens(phrase), {token.text for token in tokens(text)}
    return sum(token.text in present for token in wanted) / len(wanted) if wanted else 0.0


def exact_tokens(text: str) -> set[str]:
    return {token.text for token in tokens(text) if token.exact}


def agreement(one: str, other: str) -> float:
    """Token F1, from 0 to 1. It is 0 if each has a number, flag or symbol that the other lacks."""
    mine, theirs = exact_tokens(one), exact_tokens(other)
    if mine - theirs and theirs - mine:
        return 0.0
    first, second = (Counter(token.text for token in tokens(text)) for text in (one, other))
    shared = (first & second).total()
    return 2 * shared / (first.total() + second.total()) if shared else 0.0


def is_yes_or_no(answer: str) -> bool:
    word = answer.strip(" .!。*")
    # In capitals, or as "sim", they are names of things.
    is_foreign = word.lower() in POLES and not word.isupper() and word != "sim"
    return is_foreign or key(answer) in _POLES


def is_grounded(answer: str, chunk: Chunk) -> bool:
    """An answer must be made of the passage's tokens; a longer one may add one word in five.

    A bare yes or no passes, since its words prove nothing either way.
    """
    text = f"{chunk.section or ''}\n{chunk.text}"
    reworded = overlap(text, answer) >= 0.8 and exact_tokens(answer) <= exact_tokens(text)
    return is_yes_or_no(answer) or reworded or contains(text, answer)
