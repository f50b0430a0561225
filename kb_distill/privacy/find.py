"""A piece of personal data in a text, and the plain form of text in which it is looked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["email", "phone", "card", "id", "key", "birth", "address", "name"]

# Unlike \w this leaves out Chinese, which is written hard against numbers and addresses.
LETTER = "A-Za-zÀ-ÖØ-öø-ɏ"
ALNUM = f"0-9{LETTER}"
HAN = "\u3400-\u9fff"
WORD = re.compile(f"[{ALNUM}]+|[{HAN}]")

FULL_WIDTH = 0xFEE0  # from an ASCII character to its full-width form
# The full-width comma stays, or a list of numbers would read as one number with thousands.
_LOOK_ALIKES = {
    **{code + FULL_WIDTH: chr(code) for code in range(0x21, 0x7F) if chr(code) != ","},
    **dict.fromkeys(map(ord, "\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000"), " "),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), "-"),
}
_SPELLINGS = {
    "": r"\\(?=[-.+()\[\]_@*])|[\u00ad\u200b-\u200d\u2060\ufeff]",
    "@": r"%40|&#0?64;|&#x40;|&commat;| ?[\[({<]at[\])}>] ?"
    r"| at (?=(?:[a-z0-9-]{1,63} dot ){1,4}(?:com|org|net|edu|gov|io|uk|de|cn)\b)",
    ".": r"&#0?46;| ?[\[({<]dot[\])}>] ?"
    r"| dot (?=(?:[a-z0-9-]{1,63} dot ){0,3}(?:com|org|net|edu|gov|io|uk|de|cn)\b)",
    " ": r"%20|&nbsp;|&#160;",
    "+": r"%2B",
    "=": r"%3D",
    "\n": r"(?-i:(?:\\r)?\\n)",
}
_SPELLING = re.compile(
    r"(?=[\\%& \[({<\u00ad\u200b-\u200d\u2060\ufeff])(?:"
    + "|".join(f"({pattern})" for pattern in _SPELLINGS.values())
    + ")",
    re.IGNORECASE,
)
_MEANINGS = list(_SPELLINGS)


@dataclass(frozen=True)
class Find:
    """A span of plain text. Only its `body` changes: not a country code or a vendor's prefix."""

    kind: Kind
    span: tuple[int, int]
    body: tuple[int, int]


def plain(text: str) -> tuple[str, Sequence[int]]:
    """The text without escapes and look-alikes, and where each of its characters came from."""
    text = text.translate(_LOOK_ALIKES)
    pieces: list[str] = []
    origins: list[int] = []
    done = 0
    for match in _SPELLING.finditer(text):
        meaning = _MEANINGS[(match.lastindex or 1) - 1]
        pieces += [text[done : match.start()], meaning]
        origins += range(done, match.start() + len(meaning))
        done = match.end()
    if not pieces:
        return text, range(len(text))
    return "".join(pieces) + text[done:], [*origins, *range(done, len(text))]


def bare(value: str) -> str:
    """A value without its separators, which is what makes two writings the same value."""
    return "".join(WORD.findall(value))
