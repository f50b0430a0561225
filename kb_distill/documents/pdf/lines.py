"""A printed line and its words, from whichever source: the text layer, a form or OCR."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from kb_distill.text.sentences import LIST_MARKER

DOT_LEADER = re.compile(r"(?:\. ?){6}")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# Halves of surrogate pairs that found no partner cannot be stored as UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff\ufffe\uffff\ud800-\udfff]")


class Sheet(NamedTuple):
    """A page, turned so that its text stands upright."""

    number: int
    label: str | None
    foot: float
    head: float


class Word(NamedTuple):
    text: str
    left: float
    right: float
    y: float
    size: float
    bold: bool = False
    mono: bool = False
    stamped: bool = False  # pale, or not in the page's direction


@dataclass(frozen=True, eq=False, slots=True)
class Row:
    """What a line holds when it stands for a row of a table."""

    cells: tuple[tuple[Line, ...], ...]
    number: int  # from 0
    rows: int  # of its table on this page


@dataclass(frozen=True, eq=False, slots=True)
class Line:
    """One printed line. Lengths are in points, and `y` is the baseline, counted upwards."""

    text: str
    page: int
    label: str | None
    left: float
    right: float
    y: float
    height_on_page: float  # 0 at the foot, 1 at the head
    size: float
    bold: bool
    mono: bool
    starts_mono: bool
    ends_mono: bool
    tabular: bool  # its words stand in columns
    words: tuple[Word, ...] = ()  # only until the page is laid out, to save memory
    row: Row | None = None
    stamped: bool = False


def line_of(words: Sequence[Word], sheet: Sheet, text: str | None = None) -> Line:
    text = clean(" ".join(word.text for word in words) if text is None else text)
    sizes: Counter[float] = Counter()
    for word in words:
        sizes[word.size] += len(word.text)
    size = sizes.most_common(1)[0][0]
    # The baseline of a word in the main size, since a line can open with a raised number.
    y = next(word.y for word in words if word.size == size)
    gaps = [after.left - before.right for before, after in pairwise(words)]
    return Line(
        text=text,
        page=sheet.number,
        label=sheet.label,
        left=min(words[0].left, words[-1].left),
        right=max(words[0].right, words[-1].right),
        y=y,
        height_on_page=(y - sheet.foot) / max(1, sheet.head - sheet.foot),
        size=size,
        bold=all(word.bold for word in words if not word.mono) and words[0].bold,
        mono=all(word.mono for word in words),
        starts_mono=words[0].mono,
        ends_mono=words[-1].mono,
        tabular=_in_columns(gaps[1:] if LIST_MARKER.match(text) else gaps, size)
        or bool(DOT_LEADER.search(text)),
        words=tuple(words),
        stamped=all(word.stamped for word in words),
    )


def lines_by_position(words: Iterable[Word], sheet: Sheet) -> list[Line]:
    """Lines from the top down, for words whose own order says nothing."""
    rows: list[list[Word]] = []
    for word in sorted(words, key=lambda word: -word.y):
        if rows and rows[-1][0].y - word.y < 0.55 * max(word.size, rows[-1][0].size):
            rows[-1].append(word)
        else:
            rows.append([word])
    lines = (line_of(sorted(row, key=lambda word: word.left), sheet) for row in rows)
    return [line for line in lines if line.text]


def without_words(line: Line) -> Line:
    return replace(line, words=())


def clean(text: str) -> str:
    """Text as it would be typed: single spaces, no ligatures, no control characters."""
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    # A soft hyphen is only visible at the end of a line. U+F0B7 is Word's bullet.
    text = re.sub("\xad$", "-", text).replace("\uf0b7", "•")
    return " ".join(_UNPRINTABLE.sub("", text).split())


def body_size(lines: Iterable[Line]) -> float:
    """The font size of most of the prose."""
    sizes: Counter[tuple[bool, float]] = Counter()
    for line in lines:
        sizes[line.mono, line.size] += len(line.text)
    # Listings can outweigh the prose around them.
    return max(sizes, key=lambda key: sizes[key] / (4 if key[0] else 1))[1]


def line_spacing(lines: Iterable[Line]) -> float:
    """The usual step between the lines of a paragraph, as a multiple of the font size."""
    steps = Counter(
        round(step * 20) / 20
        for above, below in pairwise(lines)
        if above.page == below.page
        and above.size == below.size
        and above.text[-1] not in ".:!?。"
        and 0.8 < (step := (above.y - below.y) / above.size) < 3
    )
    return steps.most_common(1)[0][0] if steps else 1.3


def _in_columns(gaps: list[float], size: float) -> bool:
    """Justification widens gaps too, but less, and all alike."""
    widest = max(gaps, default=0)
    return widest > 3 * size or (widest > 1.5 * size and widest > 2 * min(gaps))
