"""Finds the characters that are struck out or blacked out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from kb_distill.documents.pdf.drawing import Box
from kb_distill.documents.pdf.glyphs import Glyphs
from kb_distill.documents.pdf.lines import Word
from kb_distill.documents.pdf.rules import Rule, rules_between
from kb_distill.text.sentences import Span

# Above the baseline, as shares of the font size. An underline is lower, and a bar higher.
_LOW, _HIGH = 0.15, 0.47
_MAX_STROKES = 50  # through one word; more are a drawing


def struck(
    glyphs: Glyphs, words: Mapping[Span, Word], strokes: list[Rule], erased: list[Box]
) -> Iterator[int]:
    crossed: dict[Rule, list[Span]] = defaultdict(list)
    for span, word in words.items() if strokes or erased else ():
        level = rules_between(strokes, word.y + _LOW * word.size, word.y + _HIGH * word.size)
        for stroke in level if len(level) <= _MAX_STROKES else ():
            if stroke.start < word.right and word.left < stroke.end:
                crossed[stroke].append(span)
        for left, bottom, right, top in erased:
            if bottom < word.y + 0.3 * word.size < top and left < word.right and word.left < right:
                yield from (i for i in range(*span) if left < _middle(glyphs, i) < right)
    for stroke, spans in crossed.items():
        under = [i for span in spans for i in range(*span) if _strikes(stroke, glyphs, i)]
        width = sum(place.right - place.left for place in map(glyphs.place, under))
        spaces = 0.5 * sum(words[span].size for span in spans)
        # A border or a chart's line runs on where there is no text.
        if width + spaces > 0.8 * (stroke.end - stroke.start):
            yield from under


def _strikes(stroke: Rule, glyphs: Glyphs, index: int) -> bool:
    height = (stroke.at - glyphs.place(index).y) / glyphs.style(index).size
    return _LOW <= height <= _HIGH and stroke.start < _middle(glyphs, index) < stroke.end


def _middle(glyphs: Glyphs, index: int) -> float:
    place = glyphs.place(index)
    return (place.left + place.right) / 2
