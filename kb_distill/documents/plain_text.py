"""Reads plain text: paragraphs end at blank lines, and only unmistakable headings count."""

import re

from kb_distill.documents.parts import Block, Heading, Kind, Part
from kb_distill.documents.sentences import LIST_MARKER

_PARAGRAPH = re.compile(r"^[^\S\n]*\S.*(?:\n[^\S\n]*\S.*)*", re.MULTILINE)
_UNDERLINED = re.compile(
    r"(?:[=~-]{3,}\n)?[ \t]*(\w.{0,119})\n[ \t]*(={3,}|-{3,}|~{3,})[ \t]*$", re.M
)
_CHAPTER = re.compile(
    r"(?:Chapter|CHAPTER|Part|PART|Appendix|APPENDIX)\s(?:\d+|[IVXLC]+|[A-Z])(?:[.:]|$|\s[^a-z])"
    r"|第[\d一二三四五六七八九十百零]+[章回]"
)
_NUMBERED = re.compile(r"(?:\d{1,2}|[A-Z])((?:\.\d{1,2})+)\.?\s+([^\W\d])")


def read_plain_text(text: str) -> list[Part]:
    parts: list[Part] = []
    at = 0
    for found in _PARAGRAPH.finditer(text):
        start = found.start()
        underlined = _UNDERLINED.match(text, start, found.end())
        # A rule much longer than its line is a table's, not a title's.
        if underlined and abs(len(underlined[1].strip()) - len(underlined[2])) <= 3:
            rank = "=-~".index(underlined[2][0]) + 1
            parts.append(Heading(" ".join(underlined[1].split()), rank))
            at = start = underlined.end() + 1
        elif level := _heading_level(found[0]):
            parts.append(Heading(" ".join(found[0].split()), level))
            at = start = found.end()
        if body := text[start : found.end()]:
            kind: Kind = "item" if LIST_MARKER.match(body) else "prose"
            parts.append(Block(body, kind, gap=text[at:start]))
            at = found.end()
    return parts


def _heading_level(paragraph: str) -> int | None:
    """The level of "Chapter 2. Title" or "2.1 Title", alone on a line."""
    line = paragraph.strip()
    if "\n" in line or len(line) > 100 or line[-1] in ",;:，。":
        return None
    if chapter := _CHAPTER.match(line):
        return 1 if chapter.end() == len(line) or line.isupper() or line[-1] != "." else None
    numbered = _NUMBERED.match(paragraph)
    if numbered and not numbered[2].islower() and line[-1] != ".":
        return 1 + numbered[1].count(".")
    return None
