"""Takes the lines of a PDF page out of PDFium, with their places and fonts."""

import ctypes
import math
import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.documents.pdf.lines import Line, Sheet, Word, clean, line_of
from kb_distill.text.sentences import SUPERSCRIPTS

# PDFium puts this in place of a hyphen that ends a line, and of the line break after it.
_END_HYPHEN = "\x02"
_LINE = re.compile(r"[^\r\n\x02]+\x02?")
_MONO = re.compile(r"mono(?!type)|courier|consol|menlo|typewriter|code|tt\d|nimbusmon|txtt", re.I)
_BOLD = re.compile(r"bold|black|heavy|demi|-medi|bx\d", re.I)
_FIXED_PITCH = 1
_STRAY_ACCENT = re.compile(r"(?<!\S)[\u0300-\u036f]")
_WORD = re.compile(r"\S+")
_DIGIT = re.compile("[0-9]")
_SAMPLES = 100
_ORDINARY = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789 .,")


class _Font(NamedTuple):
    size: float
    bold: bool
    mono: bool


def text_rotation(text_page: pdfium.PdfTextPage) -> int:
    """By how many degrees the page must turn clockwise for most of its text to stand upright."""
    matrices = (_matrix(text_page, index) for index in _sample(text_page))
    turns = Counter(round(math.atan2(m.b, m.a) / (math.pi / 2)) % 4 for m in matrices)
    return 90 * turns.most_common(1)[0][0] if turns else 0


def unknown_share(text_page: pdfium.PdfTextPage) -> float:
    """The share of the characters for which the font does not say what they are.

    PDFium then gives glyph numbers. Old TeX fonts number their glyphs as ASCII does, so what looks
    like ordinary text is taken on trust.
    """
    sample = _sample(text_page)
    unknown = sum(
        raw.FPDFText_HasUnicodeMapError(text_page.raw, index) == 1
        and raw.FPDFText_GetUnicode(text_page.raw, index) not in _ORDINARY
        for index in sample
    )
    return unknown / max(1, len(sample))


def page_lines(text_page: pdfium.PdfTextPage, sheet: Sheet) -> list[Line]:
    """The page's lines in the order they are drawn, which is almost always reading order."""
    # Unlike get_text_range, this gives exactly one character for each index.
    codes = (raw.FPDFText_GetUnicode(text_page.raw, i) for i in range(text_page.count_chars()))
    drawn = "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)
    text = _STRAY_ACCENT.sub(" ", drawn)
    accents = _stray_accents(text_page, drawn, text)
    box = text_page.page.get_bbox()
    lines: list[Line] = []
    for found in _LINE.finditer(text):
        spans = [word.span() for word in _WORD.finditer(text, *found.span())]
        if not clean(found[0]) or not any(_is_within(text_page, at, box) for at, _ in spans):
            continue
        words = [_word(text_page, text, start, end) for start, end in spans]
        plain = line_of(words, sheet)
        chars = _as_printed(text_page, found, plain, accents)
        # A full-size word above the line is no superscript, but a table's cell set higher.
        printed = [
            word._replace(text=word.text.replace(_END_HYPHEN, "-"))
            if word.size >= plain.size and word.y > plain.y + 0.2 * plain.size
            else word._replace(text="".join(chars[start - found.start() : end - found.start()]))
            for word, (start, end) in zip(words, spans, strict=True)
        ]
        line = replace(plain, text=clean("".join(chars)), words=tuple(printed))
        lines.append(_merged(lines.pop(), line) if lines and _same_row(lines[-1], line) else line)
    return lines


def _sample(text_page: pdfium.PdfTextPage) -> list[int]:
    """The indexes of some characters, from all over the page."""
    count = text_page.count_chars()
    indexes = range(0, count, count // _SAMPLES + 1)
    return [index for index in indexes if not raw.FPDFText_IsGenerated(text_page.raw, index)]


def _is_within(text_page: pdfium.PdfTextPage, index: int, box: tuple[float, ...]) -> bool:
    """Cropping a page hides text without removing it."""
    left, bottom, right, top = text_page.get_charbox(index)
    return right >= box[0] and top >= box[1] and left <= box[2] and bottom <= box[3]


def _word(text_page: pdfium.PdfTextPage, text: str, start: int, end: int) -> Word:
    first, last = _place(text_page, start), _place(text_page, end - 1)
    middle = (start + end - 1) // 2
    y = _place(text_page, middle)[2]
    left, right = min(first[0], last[0]), max(first[1], last[1])
    return Word(text[start:end], left, right, y, *_font(text_page, middle))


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


def _stray_accents(text_page: pdfium.PdfTextPage, drawn: str, blanked: str) -> dict[int, str]:
    """Accents that stand alone, by the index of the word that each is printed in front of.

    TeX draws some opening quotes that way, and PDFium puts them anywhere in the line.
    """
    strays = list(_STRAY_ACCENT.finditer(drawn))
    words = _WORD.finditer(blanked) if strays else ()
    places = {word.start(): _place(text_page, word.start())[::2] for word in words}
    accents = {}
    for stray in strays if places else ():
        spot = _place(text_page, stray.start())[1:]
        _, nearest = min((math.dist(spot, place), index) for index, place in places.items())
        accents[nearest] = stray[0]
    return accents


def _as_printed(
    text_page: pdfium.PdfTextPage, found: re.Match[str], line: Line, accents: dict[int, str]
) -> list[str]:
    """The characters with stray accents and superscripts: or 750 with note 1 would be 7501."""
    chars = list(found[0].replace(_END_HYPHEN, "-"))
    for digit in _DIGIT.finditer(found[0]):
        if 0.2 < (_place(text_page, found.start() + digit.start())[2] - line.y) / line.size < 0.7:
            chars[digit.start()] = digit[0].translate(SUPERSCRIPTS)
    if accents:
        return [accents.get(index, "") + char for index, char in enumerate(chars, found.start())]
    return chars


def _same_row(line: Line, following: Line) -> bool:
    """PDFium starts a new line at some superscripts, formulas and changes of font."""
    size = max(line.size, following.size)
    return abs(line.y - following.y) < 0.6 * size and following.left > line.right - size


def _merged(line: Line, following: Line) -> Line:
    longer = max(line, following, key=lambda part: len(part.text))
    gap = following.left - line.right
    space = " " if gap > 0.15 * longer.size else ""
    if space:
        words = line.words + following.words
    else:
        last, first = line.words[-1], following.words[0]
        joined = max(last, first, key=lambda word: word.size)._replace(
            text=last.text + first.text, left=last.left, right=first.right
        )
        words = (*line.words[:-1], joined, *following.words[1:])
    return replace(
        longer,
        text=line.text + space + following.text,
        words=words,
        left=line.left,
        right=following.right,
        bold=line.bold and following.bold,
        mono=line.mono and following.mono,
        starts_mono=line.starts_mono,
        ends_mono=following.ends_mono,
        tabular=line.tabular or following.tabular or gap > 3 * longer.size,
    )
