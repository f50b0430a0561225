"""Finds a PDF's headings: from its outline, and by their font where the outline is silent."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from difflib import SequenceMatcher

from kb_distill.core.chunk import PageStart
from kb_distill.documents.contents_titles import CONTENTS_TITLE
from kb_distill.documents.parts import Heading
from kb_distill.documents.pdf.joining import Joiner
from kb_distill.documents.pdf.lines import Line, body_size

_MAX_LINES = 6
_MAX_CHARS = 300
_BELOW_OUTLINE = 100  # a level deeper than any outline's
_NUMBER = re.compile(r"(?:(?:[^\W\d]+ )?(?:\d+|[A-Z]|[IVXL]+)(?:\.\d+)*[.:]?|第 ?\w{1,4} ?[章节])")
_TICKS = re.compile(r"(?:[-−]?[\d.]+ ){2,}[-−]?[\d.]+")
_SUBSECTION = re.compile(r"(?:\d{1,2}|[A-Z])(?:\.\d{1,2})+\.? \w")


@dataclass(frozen=True)
class Bookmark:
    """An entry of the outline. `y` is the height it points to, if it names one."""

    title: str
    level: int
    page: int
    y: float | None


def with_headings(
    pages: list[list[Line]], outline: list[Bookmark], joiner: Joiner
) -> list[Line | Heading]:
    """All the lines in order, with headings in place of the lines that print them."""
    size = body_size(line for page in pages for line in page)
    bookmarks = defaultdict(list)
    for bookmark in outline:
        bookmarks[bookmark.page].append(bookmark)
    flow: list[Line | Heading] = []
    guessed: dict[int, list[Line]] = {}
    for number, page in enumerate(pages, start=1):
        here = (PageStart(0, number, page[0].label if page else None),)
        opening = defaultdict(list)
        taken: set[int] = set()
        for bookmark in bookmarks[number]:
            span = _printed_title(page, bookmark, taken, size)
            if not span and CONTENTS_TITLE.fullmatch(bookmark.title):
                continue  # gone, with its entries
            start = span.start if span else _first_below(page, bookmark.y)
            title = bookmark.title
            if not span and start < len(page) and start not in taken and bookmark.y is not None:
                # The outline words it differently from the page, which is what a reader sees.
                span = _prominent(page, start, taken, size)
                title = joiner.join(page[span.start : span.stop]) or title
            printed = joiner.join(page[span.start : span.stop])
            opening[start].append(Heading(title, bookmark.level, here, printed))
            taken.update(span)
        for i, line in enumerate(page):
            flow += opening[i]
            span = _prominent(page, i, taken, size)
            # Beside an outline, a plain bold line is more likely a label such as "Note".
            if not (span or outline) and i not in taken and _is_bold_title(page, i, size):
                span = range(i, i + 1)
            if span and not _labels_figure(page, span):
                lines = page[span.start : span.stop]
                guess = Heading(joiner.join(lines), _font_level(lines), here)
                guessed[len(flow)] = lines
                flow.append(guess)
                taken.update(span)
            if i not in taken:
                flow.append(line)
        flow += opening[len(page)]
    return _without_idle_guesses(flow, guessed)


def _without_idle_guesses(
    flow: list[Line | Heading], guessed: dict[int, list[Line]]
) -> list[Line | Heading]:
    """Large type with nothing under it, such as an author or a date, is text after all."""
    kept: list[Line | Heading] = []
    for i, item in enumerate(flow):
        following = flow[i + 1] if i + 1 < len(flow) else Heading("", level=-1)
        idle = False
        if isinstance(item, Heading) and isinstance(following, Heading):
            idle = i in guessed and following.level <= item.level
        kept += guessed[i] if idle else [item]
    return kept


def _key(text: str) -> str:
    """Outlines and pages differ in quotes, dashes, spaces and hyphenation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def _printed_title(page: list[Line], bookmark: Bookmark, taken: set[int], size: float) -> range:
    """The lines that print the bookmark's title, with their number; empty if there are none."""
    title = _key(bookmark.title)
    matches = []
    for start, first in enumerate(page):
        number = _NUMBER.match(first.text + " ")
        text = ""
        for stop in range(start, min(start + _MAX_LINES, len(page))):
            if stop in taken or page[stop].row or len(_key(text)) > len(title) + 12:
                break
            text += " " + page[stop].text
            bare = text[number.end() + 1 :] if number else text
            likeness = max(_likeness(title, _key(text)), _likeness(title, _key(bare)))
            stands_out = first.bold or first.size > 1.05 * size
            if likeness == 1 or (likeness >= 0.85 and stands_out):
                distance = 0 if bookmark.y is None else abs(bookmark.y - first.y)
                matches.append((not stands_out, -likeness, distance, start, stop + 1))
    if not title or not matches:
        return range(0)
    *_, start, stop = min(matches)
    # "Chapter 3" is often a line of its own above the title.
    above = page[start - 1] if start and start - 1 not in taken else None
    if above and above.size > 1.05 * size and _NUMBER.fullmatch(above.text):
        start -= 1
    return range(start, stop)


def _likeness(title: str, printed: str) -> float:
    if title == printed:
        return 1
    if abs(len(title) - len(printed)) > 0.15 * len(title):
        return 0
    matcher = SequenceMatcher(None, title, printed, autojunk=False)
    return matcher.ratio() if matcher.quick_ratio() >= 0.85 else 0


def _first_below(page: list[Line], y: float | None) -> int:
    return next((i for i, line in enumerate(page) if y is None or line.y <= y + 1), len(page))


def _prominent(page: list[Line], start: int, taken: set[int], size: float) -> range:
    """The lines of a heading that begins at `start`, going by the font; empty if none does."""
    first = page[start]
    larger = first.size >= (1.08 if first.bold else 1.18) * size
    numbered = first.bold and first.size >= 0.95 * size and _SUBSECTION.match(first.text)
    if start in taken or first.row or not (larger or numbered):
        return range(0)
    if start and start - 1 not in taken and _runs_on(page[start - 1], first):
        return range(0)
    stop = start + 1
    if _NUMBER.fullmatch(first.text) and stop < len(page) and page[stop].size >= first.size:
        stop += stop not in taken
    while stop < len(page) and stop not in taken and _runs_on(page[stop - 1], page[stop]):
        stop += 1
    text = " ".join(line.text for line in page[start:stop])
    # Large type is also used for formulas, drop capitals and opening paragraphs.
    wordy = sum(map(len, re.findall(r"[^\W\d_]{2,}", text))) >= len(text) / 3
    sentence = text[-1] in ".,。" and len(text) > 60 and not numbered
    if not wordy or sentence or len(text) > _MAX_CHARS or stop - start > _MAX_LINES:
        return range(0)
    return range(start, stop)


def _is_bold_title(page: list[Line], i: int, size: float) -> bool:
    """A short bold line in the body's size, with space above it and prose below."""
    line = page[i]
    if not line.bold or line.mono or line.tabular or line.size < 0.98 * size or i + 1 == len(page):
        return False
    apart = i == 0 or abs(page[i - 1].y - line.y) > 1.7 * size
    below = page[i + 1]
    prose = not (below.bold or below.tabular) and len(below.text) > len(line.text)
    return apart and prose and line.text[-1] not in ".,:;。："


def _labels_figure(page: list[Line], span: range) -> bool:
    """Whether the ticks of a chart's axis follow, rather than text."""
    for line in page[span.stop : span.stop + 3]:
        if _TICKS.fullmatch(line.text):
            return True
        if line.text.count(" ") > 2:
            break
    return False


def _runs_on(line: Line, following: Line) -> bool:
    same_font = (line.size, line.bold) == (following.size, following.bold)
    close = 0 < line.y - following.y < 1.6 * line.size
    return same_font and close and not (following.row or _SUBSECTION.match(following.text))


def _font_level(lines: list[Line]) -> int:
    """Larger type ranks higher; at one size, 2.1 ranks above 2.1.1."""
    number = _SUBSECTION.match(lines[0].text)
    depth = min(9, number[0][:-2].rstrip(".").count(".")) if number else 0
    return _BELOW_OUTLINE + 10 * max(0, round(200 - 2 * lines[-1].size)) + depth
