"""Cuts a reader's headings and blocks into chunks.

A section's blocks are laid end to end, and every chunk is a slice of that one text. Cutting is
therefore a matter of choosing spans, and cannot alter or reorder anything. The one addition is a
table's header, which is repeated above the rows that were cut off from it.
"""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from kb_distill.core.chunk import Chunk, Kind, PageStart
from kb_distill.documents.contents_titles import is_index
from kb_distill.documents.parts import Block, Heading, Part
from kb_distill.text.sentences import CJK, Span, sentence_spans, trimmed
from kb_distill.text.tables import header_of, is_row, without_padding

# How far past the limit text may run, to spare a cut inside something that belongs together.
STRETCH = 1.3
# A Chinese character says about as much as this many letters.
IDEOGRAPH_WEIGHT = 2.5

_IDEOGRAPH = re.compile(f"[{CJK}]")
_BY_LINE = ("code", "table")
_LEAD_IN = re.compile(r"[:：][*_]*$")


class _Placed(NamedTuple):
    """A block's place in its section's text."""

    start: int
    end: int
    kind: Kind
    leads_in: bool


class _Ruler:
    """Measures a text in characters, counting ideographs for more."""

    def __init__(self, text: str) -> None:
        self._ideographs = array("q", (found.start() for found in _IDEOGRAPH.finditer(text)))

    def at(self, offset: int) -> float:
        return offset + (IDEOGRAPH_WEIGHT - 1) * bisect_left(self._ideographs, offset)

    def length(self, start: int, end: int) -> float:
        return self.at(end) - self.at(start)


def cut_chunks(parts: Iterable[Part], limit: int) -> list[Chunk]:
    """Chunks of at most `limit` characters, or `STRETCH` times that to keep a paragraph whole."""
    if limit < 1:
        raise ValueError(f"A chunk must be allowed at least one character, not {limit}.")
    chunks = []
    for trail, blocks in _sections(parts):
        if not is_index(trail, blocks):
            name = " > ".join(heading.text for heading in trail[-2:]) or None
            headings = tuple(heading.printed or heading.text for heading in trail)
            chunks += _cut(name, headings, blocks, limit)
    return chunks


def split_to_fit(chunk: Chunk, fits: Callable[[Chunk], bool]) -> list[Chunk]:
    """The chunk itself if it fits, or else even pieces of it that do.

    A section name that leaves no room for a few words is shortened.
    """
    if fits(chunk):
        return [chunk]
    section, few_words = chunk.section, chunk.text[:20]
    while section and not fits(Chunk(few_words, section)) and fits(Chunk(few_words, None)):
        section = section[: len(section) // 2] or None
    blocks = list(_blocks_of(chunk))
    limit = int(_Ruler(chunk.text).at(len(chunk.text)) * 0.7)
    while limit:
        pieces = _cut(section, chunk.headings, blocks, limit)
        if all(map(fits, pieces)):
            return pieces
        limit = int(limit * 0.85)
    return [chunk]  # not even one character fits, so cutting is no help


def _blocks_of(chunk: Chunk) -> Iterator[Block]:
    """A chunk's paragraphs, listings and tables."""

    def kind_of(numbered: tuple[int, re.Match[str]]) -> Kind | None:
        number, line = numbered
        if any(first <= number <= last for first, last in chunk.code):
            return "code"
        return None if not line[0].strip() else "table" if is_row(line[0]) else "prose"

    at = 0
    lines = enumerate(re.finditer(r"^.*$", chunk.text, re.MULTILINE))
    for kind, group in groupby(lines, kind_of):
        if kind:
            run = [line for _, line in group]
            start, end = run[0].start(), run[-1].end()
            pages = _pages_within(chunk.pages, start, end)
            yield Block(chunk.text[start:end], kind, chunk.text[at:start], pages)
            at = end


def _cut(
    section: str | None, headings: tuple[str, ...], blocks: list[Block], limit: int
) -> list[Chunk]:
    text, placed, pages = _lay_out(blocks)
    ruler = _Ruler(text)
    pieces = [span for group in _groups(placed) for span in _cut_group(text, ruler, group, limit)]
    chunks = []
    for start, end in _pack(pieces, ruler, limit):
        first = max(0, bisect_right(placed, start, key=attrgetter("start")) - 1)
        inside = placed[first : bisect_left(placed, end, key=attrgetter("start"))]
        header = _header_above(text, placed[first], start, limit)
        line = partial(text.count, "\n", start)
        above = header.count("\n")
        code = tuple(
            (above + line(max(start, block.start)), above + line(min(end, block.end)))
            for block in inside
            if block.kind == "code" and block.end > start
        )
        within = _pages_within(pages, start, end)
        later = (replace(page, offset=page.offset + len(header)) for page in within[1:])
        chunks.append(
            Chunk(header + text[start:end], section, (*within[:1], *later), headings, code)
        )
    return chunks


def _header_above(text: str, block: _Placed, start: int, limit: int) -> str:
    """What to put before a chunk that starts inside a table, unless it would swamp the rows."""
    if block.kind != "table":
        return ""
    header = header_of(text[block.start : min(block.end, block.start + 4 * limit)])
    if start <= block.start + len(header):
        return ""
    header = without_padding(header) + "\n"
    return header if _Ruler(header).at(len(header)) <= limit / 2 else ""


def _sections(parts: Iterable[Part]) -> Iterator[tuple[list[Heading], list[Block]]]:
    trail: list[Heading] = []
    blocks: list[Block] = []
    for part in [*parts, Heading("", level=-1)]:
        if isinstance(part, Block):
            # Footnotes come after their section; a chunk's pages must not run backwards.
            if blocks and part.pages and part.pages[0].page < blocks[-1].pages[-1].page:
                yield [heading for heading in trail if heading.text], blocks
                blocks = []
            if part.text.strip():
                blocks.append(part)
            continue
        if not blocks and trail and trail[-1].text and part.level <= trail[-1].level:
            # No other chunk would carry this heading.
            blocks = [Block(trail[-1].text, pages=trail[-1].pages)]
        if blocks:
            yield [heading for heading in trail if heading.text], blocks
        trail = [*(above for above in trail if above.level < part.level), part]
        blocks = []


def _lay_out(blocks: list[Block]) -> tuple[str, list[_Placed], list[PageStart]]:
    placed = []
    pages: list[PageStart] = []
    at = 0
    for block in blocks:
        at += len(block.gap)
        for start in block.pages:
            if not pages or pages[-1].page != start.page:
                pages.append(replace(start, offset=at + start.offset))
        body = block.text.rstrip()
        leads_in = block.kind not in _BY_LINE and bool(_LEAD_IN.search(body))
        # Code keeps its first indent, or its lines would no longer line up.
        indent = 0 if block.kind in _BY_LINE else len(body) - len(body.lstrip())
        placed.append(_Placed(at + indent, at + len(body), block.kind, leads_in))
        at += len(block.text)
    return "".join(block.gap + block.text for block in blocks), placed, pages


def _groups(blocks: list[_Placed]) -> list[list[_Placed]]:
    """Blocks that belong together: a list's items, and a lead-in with what it introduces."""
    groups: list[list[_Placed]] = []
    for block in blocks:
        last = groups[-1][-1] if groups else None
        if last and (last.leads_in or last.kind == block.kind == "item"):
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups


def _cut_group(text: str, ruler: _Ruler, group: list[_Placed], limit: int) -> list[Span]:
    most = int(limit * STRETCH)
    if ruler.length(group[0].start, group[-1].end) <= most:
        return [(group[0].start, group[-1].end)]
    spans: list[Span] = []
    introduced = False
    for block in group:
        # A lead-in's last sentence moves on to what follows; that may cost prose its wholeness.
        whole = ruler.length(spans[-1][0] if introduced else block.start, block.end) <= most
        if block.kind in _BY_LINE:
            whole = ruler.length(block.start, block.end) <= most
        if whole and not block.leads_in:
            own = [(block.start, block.end)]
        else:
            own = _smallest_spans(text, ruler, block, limit)
        if introduced and ruler.length(spans[-1][0], own[0][1]) <= most:
            own[0] = (spans.pop()[0], own[0][1])
        spans += own
        introduced = block.leads_in
    return _pack(spans, ruler, limit)


def _smallest_spans(text: str, ruler: _Ruler, block: _Placed, limit: int) -> list[Span]:
    """The block's sentences or lines; failing that its words; failing that its characters."""
    body = text[block.start : block.end]
    if block.kind in _BY_LINE:
        units = [line.span() for line in re.finditer(r"[^\n]+", body) if line[0].strip()]
    else:
        units = sentence_spans(body)
    if block.kind == "table":
        # A header is no use at the end of a chunk, away from its first row.
        first = bisect_left(units, (len(header_of(body)), 0))
        if first < len(units) and ruler.length(block.start, block.start + units[first][1]) <= limit:
            units[: first + 1] = [(units[0][0], units[first][1])]
    # Slices well under the limit leave the packing room to make even chunks of an endless word.
    # Chinese has no spaces, so its clauses stand in for words.
    most = max(1, limit // 4)
    word = re.compile(rf"\S{{1,{most}}}?(?:(?<=[，；、：])|(?!\S))|\S{{1,{most}}}")
    spans = []
    for start, end in ((block.start + start, block.start + end) for start, end in units):
        if ruler.length(start, end) <= limit:
            spans.append((start, trimmed(text, (start, end))[1]))
        else:
            spans += _pack([hit.span() for hit in word.finditer(text, start, end)], ruler, limit)
    return spans


def _pack(spans: list[Span], ruler: _Ruler, limit: int) -> list[Span]:
    """Joins neighbours into as few spans as the limit allows, of lengths as even as possible."""
    starts = [ruler.at(start) for start, _ in spans]
    ends = [ruler.at(end) for _, end in spans]
    # Filling from the back gives the fewest spans, and the earliest place each one may end.
    earliest = []
    stop = len(spans)
    while stop:
        earliest.append(stop - 1)
        stop = min(stop - 1, bisect_left(starts, ends[stop - 1] - limit))
    packed = []
    first = 0
    while earliest:
        target = starts[first] + (ends[-1] - starts[first]) / len(earliest)
        low = max(first, earliest.pop())
        high = max(low, bisect_right(ends, starts[first] + limit) - 1)
        _, last = min((abs(ends[i] - target), i) for i in range(low, high + 1))
        packed.append((spans[first][0], spans[last][1]))
        first = last + 1
    return packed


def _pages_within(pages: Sequence[PageStart], start: int, end: int) -> tuple[PageStart, ...]:
    offset = attrgetter("offset")
    first = max(0, bisect_right(pages, start, key=offset) - 1)
    within = pages[first : bisect_left(pages, end, key=offset)]
    return tuple(replace(page, offset=max(0, page.offset - start)) for page in within)
