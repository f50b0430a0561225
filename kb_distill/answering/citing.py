"""Lays units out as a reply, in the book's own layout, with a citation for every stretch."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any

from markdown_it import MarkdownIt

from kb_distill.core.results import Layout, Source
from kb_distill.store import StoredChunk
from kb_distill.text.units import Span, Unit

BookUnit = Unit[StoredChunk]
_Span = Span[StoredChunk]

_MARKDOWN = (".md", ".markdown")
_CODE = ("fence", "code_block", "code_inline")
_ESCAPE = re.compile(r"\\([!-/:-@\[\]-`{-~])")
_FENCE = re.compile(r"^ *(?:```|~~~)", re.MULTILINE)
# Of a tool that escapes all punctuation: a full stop that ends a sentence, or a word's hyphen.
_ESCAPED_PROSE = re.compile(r"\w\\\.(?:\s|$)|\w\\[-_]\w| \\\(\w[^\n]*\\\)")


@dataclass(frozen=True)
class Citation:
    source: Source
    chunk: StoredChunk
    weight: float = 0.0  # the heaviest is a reply's main source


@dataclass(frozen=True)
class Piece:
    """A part of a reply, before its sources are numbered."""

    text: str  # with the white space before it
    layout: Layout
    citations: Sequence[Citation]


def quoted(units: Sequence[BookUnit], weights: Mapping[BookUnit, float] = {}) -> list[Piece]:
    """The units verbatim, in the order given."""
    weight = {span: weights.get(unit, 0.0) for unit in units for span in unit.spans}
    pieces: list[Piece] = []
    last: _Span | None = None
    for run in _runs(weight):
        chunk = run[0].chunk
        cited = list(_by_page(chunk, run[0].start, run[-1].end, max(map(weight.__getitem__, run))))
        for layout, group in groupby(run, layout_of):
            spans = list(group)
            start, end = spans[0].start, spans[-1].end
            text = chunk.text[start:end]
            if spans[0] is not run[0] and last:
                gap = chunk.text[last.end : start]
            else:
                gap = _gap(last, spans[0])
            own = [citation for first, after, citation in cited if first < end and start < after]
            plain = text if layout == "code" else unescaped(text, chunk)
            pieces.append(Piece(gap + plain, layout, own))
            last = spans[-1]
    return pieces


def cite(units: Sequence[BookUnit]) -> list[Citation]:
    return list(dict.fromkeys(c for piece in quoted(units) for c in piece.citations))


def with_main(pieces: Sequence[Piece], chunk: StoredChunk, offset: int) -> list[Piece]:
    """Makes the citation of the page that holds `chunk.text[offset]` the main one."""

    def weighed(citation: Citation) -> Citation:
        page, start = chunk.page_at(offset), chunk.text.find(citation.source.quote)
        holds = citation.chunk == chunk and citation.source.page == (page and page.page)
        if holds and start <= offset < start + len(citation.source.quote):
            return replace(citation, weight=float("inf"))
        return citation

    return [replace(piece, citations=list(map(weighed, piece.citations))) for piece in pieces]


def unescaped(answer: str, chunk: StoredChunk) -> str:
    """Without Markdown's escapes, unless it might be code, where a backslash is meant."""
    if not _ESCAPE.search(answer) or not chunk.doc.lower().endswith(_MARKDOWN):
        return answer
    # A long listing is cut into chunks, which may then have one of its fences or neither.
    if len(_FENCE.findall(chunk.text)) % 2 or not _ESCAPED_PROSE.search(chunk.text):
        return answer
    tokens = MarkdownIt("commonmark").parse(chunk.text)
    tokens += [child for token in tokens for child in token.children or []]
    code = "\n".join(token.content for token in tokens if token.type in _CODE)
    if any(word.strip("`") in code for word in answer.split() if _ESCAPE.search(word)):
        return answer
    return _ESCAPE.sub(r"\1", answer)


def _runs(spans: Iterable[_Span]) -> list[list[_Span]]:
    """Spans that have only white space between them are one quote."""
    runs: list[list[_Span]] = []
    for span in spans:
        last = runs[-1][-1] if runs else None
        follows = last and last.chunk == span.chunk and last.end <= span.start
        if last and follows and not span.chunk.text[last.end : span.start].strip():
            runs[-1].append(span)
        else:
            runs.append([span])
    return runs


def layout_of(span: Span[Any]) -> Layout:
    return "prose" if span.kind == "item" else span.kind


def _gap(last: _Span | None, span: _Span) -> str:
    """Rows, items and the lines of a listing stay together over a chunk's edge or an omission."""
    if last is None:
        return ""
    together = last.kind == span.kind != "prose" and last.chunk.section == span.chunk.section
    return "\n" if together and last.chunk.doc == span.chunk.doc else "\n\n"


def _by_page(
    chunk: StoredChunk, start: int, end: int, weight: float
) -> Iterator[tuple[int, int, Citation]]:
    """A quote lies on one page, since in the document a running head stands at the break."""
    breaks = [page.offset for page in chunk.pages if start < page.offset < end]
    for first, after in pairwise([start, *breaks, end]):
        page = chunk.page_at(first)
        if quote := chunk.text[first:after].strip():
            number, label = (page.page, page.label) if page else (None, None)
            source = Source(chunk.doc, number, chunk.section, quote, label)
            yield first, after, Citation(source, chunk, weight)
