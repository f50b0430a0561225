"""Reads plain text: paragraphs end at blank lines, and only unmistakable headings count."""

import re
from collections.abc import Iterator

from kb_distill.core.chunk import Kind
from kb_distill.documents.contents_titles import CONTENTS_TITLE
from kb_distill.documents.parts import Block, Heading, Part
from kb_distill.text.sentences import LIST_MARKER, Span
from kb_distill.text.tables import is_table

_PARAGRAPH = re.compile(r"^[^\S\n]*\S.*(?:\n[^\S\n]*\S.*)*", re.MULTILINE)
_UNDERLINED = re.compile(
    r"(?:[=~-]{3,}\n)?[ \t]*(\w.{0,119})\n[ \t]*(={3,}|-{3,}|~{3,})[ \t]*$", re.M
)
_CHINESE_CHAPTER = r"第[\d一二三四五六七八九十百千零〇两]+[章回]"
# Chinese books are often saved with a line for each paragraph, and no blank lines.
_CHAPTER_LINE = re.compile(
    rf"^[^\S\n]*{_CHINESE_CHAPTER}(?:[^\S\n][^\n。，；]{{0,40}})?$", re.MULTILINE
)
_CHAPTER = re.compile(
    r"(?:Chapter|CHAPTER|Part|PART|Appendix|APPENDIX)\s(?:\d+|[IVXLC]+|[A-Z])(?:[.:]|$|\s[^a-z])"
    rf"|{_CHINESE_CHAPTER}"
)
_NUMBERED = re.compile(r"(?:\d{1,2}|[A-Z])((?:\.\d{1,2})+)\.?\s+([^\W\d])")


def read_plain_text(text: str) -> list[Part]:
    # U+0336 draws a line through the character before it.
    text = _without_contents(re.sub(".\u0336", "", text))
    parts: list[Part] = []
    at = 0
    for start, end in _paragraphs(text):
        underlined = _UNDERLINED.match(text, start, end)
        # A rule much longer than its line is a table's, not a title's.
        if underlined and abs(len(underlined[1].strip()) - len(underlined[2])) <= 3:
            rank = "=-~".index(underlined[2][0]) + 1
            parts.append(Heading(" ".join(underlined[1].split()), rank))
            at = start = underlined.end() + 1
        elif level := _heading_level(text[start:end]):
            parts.append(Heading(" ".join(text[start:end].split()), level))
            at = start = end
        if body := text[start:end]:
            kind: Kind = "item" if LIST_MARKER.match(body) else "prose"
            parts.append(Block(body, "table" if is_table(body) else kind, gap=text[at:start]))
            at = end
    return parts


def _paragraphs(text: str) -> Iterator[Span]:
    for found in _PARAGRAPH.finditer(text):
        start, end = found.span()
        for title in _CHAPTER_LINE.finditer(text, start, end):
            if start < title.start():
                yield start, title.start() - 1
            yield title.span()
            start = title.end() + 1
        if start < end:
            yield start, end


def _without_contents(text: str) -> str:
    """Takes out a paragraph under "Contents" whose lines mostly come again, as headings."""
    titles = (found for found in _PARAGRAPH.finditer(text) if _is_contents_title(found[0]))
    title = next(titles, None)
    entries = title and _PARAGRAPH.search(text, title.end())
    if not title or not entries:
        return text
    later = {_ending(line) for line in text[entries.end() :].split("\n")} - {""}
    endings = [_ending(line) for line in entries[0].split("\n")]
    if sum(ending in later for ending in endings) < max(3, 0.7 * len(endings)):
        return text
    return text[: title.start()] + text[entries.end() :]


def _is_contents_title(paragraph: str) -> bool:
    return bool(CONTENTS_TITLE.fullmatch(paragraph.strip()))


def _ending(line: str) -> str:
    """A line's last letters, since an entry and its heading are numbered differently."""
    title = re.sub("^(?:chapter|part|appendix)", "", line[-100:].strip().casefold())
    return "".join(filter(str.isalpha, title))[-10:]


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
