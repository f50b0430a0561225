"""Takes the lines of a PDF page out of PDFium, with their places and fonts."""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.documents.sentences import LIST_MARKER

# PDFium puts this in place of a hyphen that ends a line, and of the line break after it.
_END_HYPHEN = "\x02"
_LINE = re.compile(r"[^\r\n\x02]+\x02?")
_MONO = re.compile(r"mono(?!type)|courier|consol|menlo|typewriter|code|tt\d|nimbusmon|txtt", re.I)
_BOLD = re.compile(r"bold|black|heavy|demi|-medi|bx\d", re.I)
_FIXED_PITCH = 1
_DOT_LEADER = re.compile(r"(?:\. ?){6}")
_STRAY_ACCENT = re.compile(r"(?<!\S)[\u0300-\u036f]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# Halves of surrogate pairs that found no partner cannot be stored as UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff\ufffe\uffff\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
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


class _Font(NamedTuple):
    size: float
    bold: bool
    mono: bool


def page_lines(page: pdfium.PdfPage, number: int, label: str | None) -> list[Line]:
    """The page's lines in the order they are drawn, which is almost always reading order."""
    text_page = page.get_textpage()
    # Unlike get_text_range, this gives exactly one character for each index.
    codes = (raw.FPDFText_GetUnicode(text_page.raw, i) for i in range(text_page.count_chars()))
    text = "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)
    accents = _stray_accents(text_page, text)
    text = _STRAY_ACCENT.sub(" ", text)
    _, foot, _, head = page.get_bbox()
    lines: list[Line] = []
    for found in _LINE.finditer(text):
        words = [word.span() for word in re.compile(r"\S+").finditer(text, *found.span())]
        if not clean(found[0]):
            continue
        fonts = [_font(text_page, (start + end - 1) // 2) for start, end in words]
        sizes: Counter[float] = Counter()
        for font, (start, end) in zip(fonts, words, strict=True):
            sizes[font.size] += end - start
        size = sizes.most_common(1)[0][0]
        # The baseline of a word in the main size, since a line can open with a raised number.
        typical = words[[font.size for font in fonts].index(size)]
        y = _place(text_page, (typical[0] + typical[1] - 1) // 2)[2]
        edges = [(_place(text_page, start), _place(text_page, end - 1)) for start, end in words]
        gaps = [after[0][0] - before[1][1] for before, after in pairwise(edges)]
        first, last = edges[0][0], edges[-1][1]
        content = _as_printed(text_page, found, y, size, accents).replace(_END_HYPHEN, "-")
        if LIST_MARKER.match(content):
            gaps = gaps[1:]
        line = Line(
            text=clean(content),
            page=number,
            label=label,
            left=min(first[0], last[0]),
            right=max(first[1], last[1]),
            y=y,
            height_on_page=(y - foot) / max(1, head - foot),
            size=size,
            bold=all(font.bold for font in fonts if not font.mono) and fonts[0].bold,
            mono=all(font.mono for font in fonts),
            starts_mono=fonts[0].mono,
            ends_mono=fonts[-1].mono,
            tabular=_in_columns(gaps, size) or bool(_DOT_LEADER.search(content)),
        )
        lines.append(_merged(lines.pop(), line) if lines and _same_row(lines[-1], line) else line)
    return lines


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


def _matrix(text_page: pdfium.PdfTextPage, index: int) -> raw.FS_MATRIX:
    matrix = raw.FS_MATRIX(1, 0, 0, 1, 0, 0)
    raw.FPDFText_GetMatrix(text_page.raw, index, matrix)
    return matrix


def _font(text_page: pdfium.PdfTextPage, index: int) -> _Font:
    buffer, flags = ctypes.create_string_buffer(128), ctypes.c_int()
    raw.FPDFText_GetFontInfo(text_page.raw, index, buffer, len(buffer), flags)
    name = buffer.value.decode("latin-1").rpartition("+")[2]
    # Some writers set all text in size 1, and scale it.
    matrix = _matrix(text_page, index)
    size = abs(raw.FPDFText_GetFontSize(text_page.raw, index)) * math.hypot(matrix.c, matrix.d)
    # Chinese and Japanese fonts have a fixed pitch too, but are not for code.
    alphabetic = raw.FPDFText_GetUnicode(text_page.raw, index) < 0x2E80
    mono = alphabetic and bool(flags.value & _FIXED_PITCH or _MONO.search(name))
    return _Font(max(1, round(size, 1)), bool(_BOLD.search(name)), mono)


def _place(text_page: pdfium.PdfTextPage, index: int) -> tuple[float, float, float]:
    """A character's left, right and baseline, with the page turned so that it stands upright."""
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(text_page.raw, index, x, y)
    left, bottom, right, top = text_page.get_charbox(index, loose=True)
    matrix = _matrix(text_page, index)
    angle = math.atan2(matrix.b, matrix.a)
    cos, sin = math.cos(angle), math.sin(angle)
    ends = (left * cos + bottom * sin, right * cos + top * sin)
    return min(ends), max(ends), y.value * cos - x.value * sin


def _stray_accents(text_page: pdfium.PdfTextPage, text: str) -> dict[int, str]:
    """Accents that stand alone, by the index of the word that each is printed in front of.

    TeX draws some opening quotes that way, and PDFium puts them anywhere in the line.
    """
    strays = list(_STRAY_ACCENT.finditer(text))
    words = re.finditer(r"\S+", _STRAY_ACCENT.sub(" ", text)) if strays else ()
    places = {word.start(): _place(text_page, word.start())[::2] for word in words}
    accents = {}
    for stray in strays if places else ():
        drawn = _place(text_page, stray.start())[1:]
        _, nearest = min((math.dist(drawn, place), index) for index, place in places.items())
        accents[nearest] = stray[0]
    return accents


def _as_printed(
    text_page: pdfium.PdfTextPage,
    line: re.Match[str],
    y: float,
    size: float,
    accents: dict[int, str],
) -> str:
    """The line with its stray accents, and its superscripts: or 750 with note 1 would be 7501."""
    chars = []
    for index, char in enumerate(line[0], line.start()):
        if "0" <= char <= "9" and 0.2 * size < _place(text_page, index)[2] - y < 0.7 * size:
            char = "⁰¹²³⁴⁵⁶⁷⁸⁹"[int(char)]
        chars.append(accents.get(index, "") + char)
    return "".join(chars)


def _in_columns(gaps: list[float], size: float) -> bool:
    """Justification widens gaps too, but less, and all alike."""
    widest = max(gaps, default=0)
    return widest > 3 * size or (widest > 1.5 * size and widest > 2 * min(gaps))


def _same_row(line: Line, following: Line) -> bool:
    """PDFium starts a new line at some superscripts, formulas and changes of font."""
    size = max(line.size, following.size)
    return abs(line.y - following.y) < 0.6 * size and following.left > line.right - size


def _merged(line: Line, following: Line) -> Line:
    longer = max(line, following, key=lambda part: len(part.text))
    gap = following.left - line.right
    space = " " if gap > 0.15 * longer.size else ""
    return replace(
        longer,
        text=line.text + space + following.text,
        left=line.left,
        right=following.right,
        bold=line.bold and following.bold,
        mono=line.mono and following.mono,
        starts_mono=line.starts_mono,
        ends_mono=following.ends_mono,
        tabular=line.tabular or following.tabular or gap > 3 * longer.size,
    )
