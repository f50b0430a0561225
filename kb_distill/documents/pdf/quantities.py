"""Finds the exponents, fractions and symbols whose meaning is in their place or their font."""

import re

from kb_distill.documents.exponents import raised
from kb_distill.documents.pdf.glyphs import Glyphs
from kb_distill.documents.pdf.rules import Rule, rules_between
from kb_distill.documents.symbol_fonts import as_shown

# PDFium breaks the line at some changes of height.
_EXPONENT = re.compile(r"(?<=\S)(?=(?:\r\n| )?([-−–+\d]))|(?<=\d)(?=(?:\r\n)?([a-z]))")
_FIGURE = re.compile(r"\d(?=\s{0,2}(\d))")
_LONGEST = 12


def quantities(glyphs: Glyphs, strokes: list[Rule], symbol_fonts: bool) -> dict[int, str]:
    """By index, what to write in place of a character."""
    shown = _exponents(glyphs) | (_fractions(glyphs, strokes) if strokes else {})
    for found in re.finditer(r"[!-\xff\uf020-\uf0ff]", glyphs.text) if symbol_fonts else ():
        if (symbol := as_shown(found[0], glyphs.style(found.start()).font)) != found[0]:
            shown.setdefault(found.start(), symbol)
    return shown


def _exponents(glyphs: Glyphs) -> dict[int, str]:
    shown: dict[int, str] = {}
    for found in _EXPONENT.finditer(glyphs.text):
        before, first = found.start() - 1, found.start(found.lastindex or 0)
        size = glyphs.style(before).size
        if first in shown or glyphs.style(first).size > 0.9 * size:
            continue
        base, place = glyphs.place(before), glyphs.place(first)
        if 0.2 < (place.y - base.y) / size < 0.7 and abs(place.left - base.right) < 0.25 * size:
            run = _run(glyphs, first, 1, r"\S")
            text = raised(glyphs.text[run.start : run.stop], glyphs.text[before])
            shown |= dict.fromkeys(run, "") | {first: text}
    return shown


def _fractions(glyphs: Glyphs, strokes: list[Rule]) -> dict[int, str]:
    """Figures over figures, with a bar between that is no wider than they are."""
    shown: dict[int, str] = {}
    for found in _FIGURE.finditer(glyphs.text):
        last, first = found.start(), found.start(1)
        if (style := glyphs.style(last)) is glyphs.style(first):
            continue
        top, bottom = glyphs.place(last), glyphs.place(first)
        if not 0.5 < (top.y - bottom.y) / style.size < 1.8 or bottom.left > top.right:
            continue
        above, below = _run(glyphs, last, -1, r"\d")[::-1], _run(glyphs, first, 1, r"\d")
        width = max(len(above), len(below)) * (top.right - top.left) + 0.5 * style.size
        middle = (top.left + top.right) / 2
        bars = rules_between(strokes, bottom.y, top.y)
        if len(below) < 4 and any(x.start < middle < x.end < x.start + width for x in bars):
            terms = ("".join(glyphs.text[i] for i in run) for run in (above, below))
            # Set apart, or one and a half would be 11/2.
            shown |= dict.fromkeys([*above, *below], "") | {above[0]: " " + "/".join(terms)}
    return shown


def _run(glyphs: Glyphs, first: int, step: int, pattern: str) -> range:
    """The characters from `first` on that are level with it."""
    y, at = glyphs.place(first).y, first + step
    while (
        0 <= at < len(glyphs.text)
        and abs(at - first) < _LONGEST
        and re.match(pattern, glyphs.text[at])
        and abs(glyphs.place(at).y - y) < 0.5
    ):
        at += step
    return range(first, at, step)
