"""Takes the lines of a PDF page out of PDFium, with their places and fonts."""

import math
import re
from collections import Counter
from dataclasses import replace
from itertools import groupby

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.documents.pdf.drawing import Drawing
from kb_distill.documents.pdf.glyphs import Glyphs
from kb_distill.documents.pdf.lines import Line, Sheet, Word, clean, line_of
from kb_distill.documents.pdf.quantities import quantities
from kb_distill.documents.pdf.rules import Rule
from kb_distill.documents.pdf.strikes import struck
from kb_distill.text.sentences import SUPERSCRIPTS, Span

# PDFium puts this in place of a hyphen that ends a line, and of the line break after it.
_END_HYPHEN = "\x02"
_LINE = re.compile(r"[^\r\n\x02]+\x02?")
_STRAY_ACCENT = re.compile(r"(?<!\S)[\u0300-\u036f]")
_WORD = re.compile(r"\S+")
_DIGITS = frozenset("0123456789")
_SAMPLES = 100
_ORDINARY = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789 .,")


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


def page_lines(
    text_page: pdfium.PdfTextPage, sheet: Sheet, strokes: list[Rule], drawing: Drawing
) -> list[Line]:
    """The page's lines in the order they are drawn, which is almost always reading order."""
    glyphs = Glyphs(text_page, drawing.pale)
    text = _STRAY_ACCENT.sub(" ", glyphs.text)
    box = text_page.page.get_bbox()
    rows = [[x.span() for x in _WORD.finditer(text, *row.span())] for row in _LINE.finditer(text)]
    rows = [spans for spans in rows if any(_is_within(text_page, at, box) for at, _ in spans)]
    shown = quantities(glyphs, strokes, drawing.symbol_fonts)
    words = {span: _word(glyphs, span, shown) for spans in rows for span in spans}
    upright = pdfium.PdfMatrix().rotate(text_page.page.get_rotation())
    erased = [upright.on_rect(*box) for box in drawing.erased]
    shown |= dict.fromkeys(struck(glyphs, words, strokes, erased), "")
    for index, accent in _stray_accents(glyphs, words).items():
        shown[index] = accent + shown.get(index, text[index])
    chars = list(text.replace(_END_HYPHEN, "-"))
    for index, char in shown.items():
        chars[index] = char
    lines: list[Line] = []
    direction = None
    # PDFium runs a stamp across the page into whatever line it was drawn after.
    for turn, group in (run for spans in rows for run in groupby(spans, glyphs.direction)):
        spans = list(group)
        if not (plain := line_of([words[span] for span in spans], sheet)).text:
            continue
        # A struck word keeps its place, or the line would seem to have a gap or to end early.
        printed = [_as_printed(glyphs, chars, span, words[span], plain) for span in spans]
        line = replace(plain, text=clean(" ".join(x.text for x in printed)), words=tuple(printed))
        goes_on = turn == direction and _same_row(lines[-1], line)
        lines.append(_merged(lines.pop(), line) if goes_on else line)
        direction = turn
    return [line for line in lines if line.text]


def _sample(text_page: pdfium.PdfTextPage) -> list[int]:
    """The indexes of some characters, from all over the page."""
    count = text_page.count_chars()
    indexes = range(0, count, count // _SAMPLES + 1)
    return [index for index in indexes if not raw.FPDFText_IsGenerated(text_page.raw, index)]


def _is_within(text_page: pdfium.PdfTextPage, index: int, box: tuple[float, ...]) -> bool:
    """Cropping a page hides text without removing it."""
    left, bottom, right, top = text_page.get_charbox(index)
    return right >= box[0] and top >= box[1] and left <= box[2] and bottom <= box[3]


def _word(glyphs: Glyphs, span: Span, shown: dict[int, str]) -> Word:
    start, end = span
    middle = (start + end - 1) // 2
    middle = start if middle in shown else middle  # an exponent does not say where the line is
    first, last, style = glyphs.place(start), glyphs.place(end - 1), glyphs.style(middle)
    y = first.y if first.y == last.y and style is glyphs.style(start) else glyphs.place(middle).y
    # Chinese and Japanese fonts have a fixed pitch too, but are not for code.
    mono = style.mono and glyphs.text[middle] < "\u2e80"
    left, right = min(first.left, last.left), max(first.right, last.right)
    return Word(glyphs.text[start:end], left, right, y, style.size, style.bold, mono, style.stamped)


def _matrix(text_page: pdfium.PdfTextPage, index: int) -> raw.FS_MATRIX:
    matrix = raw.FS_MATRIX(1, 0, 0, 1, 0, 0)
    raw.FPDFText_GetMatrix(text_page.raw, index, matrix)
    return matrix


def _stray_accents(glyphs: Glyphs, words: dict[Span, Word]) -> dict[int, str]:
    """Accents that stand alone, by the index of the word that each is printed in front of.

    TeX draws some opening quotes that way, and PDFium puts them anywhere in the line.
    """
    accents = {}
    for stray in _STRAY_ACCENT.finditer(glyphs.text) if words else ():
        spot = glyphs.place(stray.start())[1:]
        _, nearest = min((math.dist(spot, (x.left, x.y)), at) for (at, _), x in words.items())
        accents[nearest] = stray[0]
    return accents


def _as_printed(glyphs: Glyphs, chars: list[str], span: Span, word: Word, line: Line) -> Word:
    """With the marks of notes raised, wherever they stand: or 750 with note 1 would be 7501."""
    # A full-size word above the line is no superscript, but a table's cell set higher.
    cell = word.size >= line.size and word.y > line.y + 0.2 * line.size
    for index in () if cell else range(*span):
        if chars[index] in _DIGITS and 0.2 < (glyphs.place(index).y - line.y) / line.size < 0.7:
            chars[index] = chars[index].translate(SUPERSCRIPTS)
    text = "".join(chars[slice(*span)])
    return word if text == word.text else word._replace(text=text)


def _same_row(line: Line, following: Line) -> bool:
    """PDFium starts a new line at some superscripts, formulas and changes of font."""
    size = max(line.size, following.size)
    return abs(line.y - following.y) < 0.6 * size and following.left > line.right - size


def _merged(line: Line, following: Line) -> Line:
    longer = max(line, following, key=lambda part: len(part.text))
    gap = following.left - line.right
    if gap > 0.15 * longer.size:
        words = line.words + following.words
    else:
        last, first = line.words[-1], following.words[0]
        joined = max(last, first, key=lambda word: word.size)._replace(
            text=last.text + first.text, left=last.left, right=first.right
        )
        words = (*line.words[:-1], joined, *following.words[1:])
    return replace(
        longer,
        text=clean(" ".join(word.text for word in words)),
        words=words,
        left=line.left,
        right=following.right,
        bold=line.bold and following.bold,
        mono=line.mono and following.mono,
        starts_mono=line.starts_mono,
        ends_mono=following.ends_mono,
        tabular=line.tabular or following.tabular or gap > 3 * longer.size,
    )
