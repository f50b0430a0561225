"""Cuts a reader's headings and blocks into chunks.

A section's blocks are laid end to end, and every chunk is a slice of that one text. Cutting is
therefore a matter of choosing spans, and cannot alter or reorder anything.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from kb_distill.documents.chunk import Chunk, PageStart
from kb_distill.documents.parts import Block, Heading, Kind, Part
from kb_distill.documents.sentences import Span, sentence_spans, trimmed

# How far past the limit text may run, to spare a cut inside something that belongs together.
STRETCH = 1.3

_LEAD_IN = re.compile(r"[:：][*_]*$")


class _Placed(NamedTuple):
    """A block's place in its section's text."""

    start: int
    end: int
    kind: Kind
    leads_in: bool


def cut_chunks(parts: Iterable[Part], limit: int) -> list[Chunk]:
    """Chunks of at most `limit` characters, or `STRETCH` times that to keep a paragraph whole."""
    if limit < 1:
        raise ValueError(f"A chunk must be allowed at least one character, not {limit}.")
    chunks = []
    for section, blocks in _sections(parts):
        text, placed, pages = _lay_out(blocks)
        pieces = [piece for group in _groups(placed) for piece in _cut_group(text, group, limit)]
        for start, end in _pack(pieces, limit):
            chunks.append(Chunk(text[start:end], section, _pages_within(pages, start, end)))
    return chunks


def split_to_fit(chunk: Chunk, fits: Callable[[Chunk], bool]) -> list[Chunk]:
    """The chunk itself if it fits, or else pieces of it that do."""
    if fits(chunk) or len(chunk.text) < 2:
        return [chunk]
    whole = _Placed(0, len(chunk.text), "prose", False)
    limit = max(1, len(chunk.text) * 2 // 3)
    return [
        piece
        for start, end in _pack(_smallest_spans(chunk.text, whole, limit), limit)
        for piece in split_to_fit(
            Chunk(chunk.text[start:end], chunk.section, _pages_within([*chunk.pages], start, end)),
            fits,
        )
    ]


def _sections(parts: Iterable[Part]) -> Iterator[tuple[str | None, list[Block]]]:
    trail: list[Heading] = []
    blocks: list[Block] = []
    for part in [*parts, Heading("", level=-1)]:
        if isinstance(part, Block):
            # Footnotes come after their section; a chunk's pages must not run backwards.
            if blocks and part.pages and part.pages[0].page < blocks[-1].pages[-1].page:
                yield _name(trail), blocks
                blocks = []
            if part.text.strip():
                blocks.append(part)
            continue
        if not blocks and trail and trail[-1].text and part.level <= trail[-1].level:
            # No other chunk would carry this heading.
            blocks = [Block(trail[-1].text, pages=trail[-1].pages)]
        if blocks:
            yield _name(trail), blocks
        trail = [*(above for above in trail if above.level < part.level), part]
        blocks = []


def _name(trail: list[Heading]) -> str | None:
    return " > ".join([heading.text for heading in trail if heading.text][-2:]) or None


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
        leads_in = block.kind != "code" and bool(_LEAD_IN.search(body))
        # Code keeps its first indent, or its lines would no longer line up.
        indent = 0 if block.kind == "code" else len(body) - len(body.lstrip())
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


def _cut_group(text: str, group: list[_Placed], limit: int) -> list[Span]:
    most = int(limit * STRETCH)
    if group[-1].end - group[0].start <= most:
        return [(group[0].start, group[-1].end)]
    spans: list[Span] = []
    introduced = False
    for block in group:
        # A lead-in's last sentence moves on to what follows; that may cost prose its wholeness.
        whole = block.end - (spans[-1][0] if introduced else block.start) <= most
        if block.kind == "code":
            whole = block.end - block.start <= most
        if whole and not block.leads_in:
            own = [(block.start, block.end)]
        else:
            own = _smallest_spans(text, block, limit)
        if introduced and own[0][1] - spans[-1][0] <= most:
            own[0] = (spans.pop()[0], own[0][1])
        spans += own
        introduced = block.leads_in
    return _pack(spans, limit)


def _smallest_spans(text: str, block: _Placed, limit: int) -> list[Span]:
    """The block's sentences or lines; failing that its words; failing that its characters."""
    body = text[block.start : block.end]
    if block.kind == "code":
        units = [line.span() for line in re.finditer(r"[^\n]+", body) if line[0].strip()]
    else:
        units = sentence_spans(body)
    # Slices well under the limit leave the packing room to make even chunks of an endless word.
    word = re.compile(rf"\S{{1,{max(1, limit // 4)}}}")
    spans = []
    for start, end in units:
        if end - start <= limit:
            spans.append((start, trimmed(body, (start, end))[1]))
        else:
            spans += _pack([found.span() for found in word.finditer(body, start, end)], limit)
    return [(block.start + start, block.start + end) for start, end in spans]


def _pack(spans: list[Span], limit: int) -> list[Span]:
    """Joins neighbours into as few spans as the limit allows, of lengths as even as possible."""
    starts = [start for start, _ in spans]
    ends = [end for _, end in spans]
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
        packed.append((starts[first], ends[last]))
        first = last + 1
    return packed


def _pages_within(pages: list[PageStart], start: int, end: int) -> tuple[PageStart, ...]:
    offset = attrgetter("offset")
    first = max(0, bisect_right(pages, start, key=offset) - 1)
    within = pages[first : bisect_left(pages, end, key=offset)]
    return tuple(replace(page, offset=max(0, page.offset - start)) for page in within)
