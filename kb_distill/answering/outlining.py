"""Replies about the book itself: where a topic is covered, and what a chapter or the whole says."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise, takewhile

from kb_distill.answering.citing import BookUnit, Piece, cite, quoted
from kb_distill.answering.divisions import Division, divide, is_numbered
from kb_distill.retrieval.search import Hit
from kb_distill.store import StoredChunk
from kb_distill.text.keywords import terms
from kb_distill.text.units import units_of

_MOST_PLACES, _PLACE_GAP = 4, 4.0  # the gap is in a hit's score
_SENTENCES, _MOST_SENTENCES, _MOST_HEADINGS = 7, 12, 40
_SAMPLED = 8  # chunks that are read for each sentence, so that a long book takes no longer
_GOOD_LENGTH = range(8, 41)  # words
_SAYS_WHAT_IT_IS = re.compile(
    r"(?i)(?:in )?this (?:\w+ )?(?:book|document|manual|handbook|guide|chapter|paper|section)\b"
    r"|本(?:书|章|文|手册)"
)
_INTRODUCTION = re.compile(r"(?i)introduction|preface|abstract|overview|前言|简介|引言")
_SMALL_PRINT = re.compile(r"(?i)copyright|©|licen[sc]e|permission is|redistribut|warrant|https?:")
_LEANS_ON_MORE = re.compile(r"(?i)(?:yes|no|see|for (?:more|example)|but|and|also|however|so)\b")


def places(topic: str, hits: Sequence[Hit], book: Sequence[StoredChunk]) -> list[Piece]:
    """The sections that search finds, best first, after any that are named for the topic."""
    wanted = set(terms(topic))
    close = [hit.chunk for hit in hits if hit.score >= hits[0].score - _PLACE_GAP]
    titles = {chunk.headings[-1] for chunk in book if chunk.headings}
    titles = {title for title in titles if wanted and wanted <= set(terms(title))}
    named = [
        chunk for chunk in book if len(titles) < _MOST_PLACES and titles & {*chunk.headings[-1:]}
    ]
    sections: dict[tuple[str, ...], list[StoredChunk]] = {}
    for chunk in dict.fromkeys([*close[:1], *named, *close]):
        sections.setdefault((chunk.doc, *chunk.headings), []).append(chunk)
    pieces: list[Piece] = []
    several = book[0].doc != book[-1].doc
    for (doc, *headings), chunks in list(sections.items())[:_MOST_PLACES]:
        pages = sorted({page.page for chunk in chunks for page in chunk.pages})
        where = [doc * (several or not headings), " > ".join(headings), _pages(pages)]
        best = max(units_of(chunks[:1]), key=lambda unit: len(wanted & set(terms(unit.text))))
        line = "\n" * bool(pieces) + ", ".join(filter(None, where))
        pieces.append(Piece(line, "prose", cite([best])))
    return pieces


def _pages(pages: Sequence[int]) -> str:
    if len(pages) < 2:
        return "".join(f"page {page}" for page in pages)
    unbroken = len(pages) == pages[-1] - pages[0] + 1
    return f"pages {pages[0]} to {pages[-1]}" if unbroken else f"pages {str(list(pages))[1:-1]}"


def outline(division: Division) -> tuple[list[Piece], list[BookUnit]]:
    """Its headings, with a few sentences from across it; and those sentences.

    The longer a part is, the more of the sentences it gets.
    """
    parts = divide(division)
    pieces = [Piece(division.title, "heading", [])] if division.title else []
    chosen: list[BookUnit] = []
    if sum(map(is_numbered, parts)) >= 3:  # the rest is front and back matter
        front = list(takewhile(lambda part: not is_numbered(part), parts))
        opening = [part for part in front if not part.title or _INTRODUCTION.fullmatch(part.title)]
        units = _candidates([chunk for part in front for chunk in part.chunks][:_SAMPLED])
        chosen = [] if opening else [u for u in units if _SAYS_WHAT_IT_IS.match(u.text)][:1]
        pieces += _after(pieces, quoted(chosen), "\n\n")
        parts = [*opening, *filter(is_numbered, parts)]
    shown = _spread(parts, _MOST_HEADINGS)
    longest = sorted(shown, key=lambda part: -len(part.chunks))
    told = longest[: len(shown) if len(shown) <= _MOST_SENTENCES else _SENTENCES]
    for part in shown:
        share = round(_SENTENCES * len(part.chunks) / len(division.chunks))
        units = _sentences(part, max(share, 1))
        if part.title:
            heading = Piece(part.title, "heading", cite(units[:1]))
            pieces += _after(pieces, [heading], "\n\n")
        for unit in units if part in told else ():
            gap = "\n" if pieces and pieces[-1].layout == "heading" else "\n\n"
            pieces += _after(pieces, quoted([unit]), gap)
            chosen.append(unit)
    if left := len(parts) - len(shown):
        pieces.append(Piece(f"\n\n… and {left} more", "heading", []))
    return pieces, chosen


def _after(before: Sequence[Piece], pieces: Sequence[Piece], gap: str) -> list[Piece]:
    return [replace(p, text=gap * bool(before and not i) + p.text) for i, p in enumerate(pieces)]


def _sentences(part: Division, count: int) -> list[BookUnit]:
    """The best of each of `count` even stretches."""
    units = _candidates(_spread(part.chunks, _SAMPLED * count))
    units = units or units_of(part.chunks[:1])[:1]
    count = min(count, (len(units) + 1) // 2)
    edges = [len(units) * index // count for index in range(count + 1)]
    return [_most_telling(units[start:end], part.title) for start, end in pairwise(edges)]


def _candidates(chunks: Sequence[StoredChunk]) -> list[BookUnit]:
    """Whole sentences that can be read without their neighbours."""
    return [
        unit
        for chunk in chunks
        for unit in units_of([chunk])
        if unit.kind == "prose"
        and len(unit.spans) == 1
        and unit.words >= _GOOD_LENGTH[0]
        and not (unit.leads_in or unit.antecedent or _SMALL_PRINT.search(unit.text))
    ]


def _most_telling(units: Sequence[BookUnit], title: str) -> BookUnit:
    """Authors say what a section is about at its start, and in the words that it uses most."""
    own = [set(terms(unit.text)) for unit in units]
    uses, named = Counter(term for found in own for term in found), set(terms(title))
    by_section = groupby(units, lambda unit: unit.chunk.headings)
    opening = {next(section) for _, section in by_section}

    def score(index: int) -> float:
        unit, found = units[index], own[index]
        typical = sum(uses[term] - 1 for term in found) / (len(units) * (len(found) + 5) ** 0.5)
        return (
            typical
            + 0.3 * len(found & named) / max(len(named), 1)
            + 0.3 * (unit in opening)
            + 0.5 * (index == 0)
            + 0.5 * bool(_SAYS_WHAT_IT_IS.match(unit.text))
            - 0.6 * (unit.words not in _GOOD_LENGTH)
            - 0.6 * bool(_LEANS_ON_MORE.match(unit.text) or unit.text.endswith(("?", "？")))
        )

    return units[max(range(len(units)), key=score)]


def _spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    count = min(len(items), most)
    return [items[len(items) * index // count] for index in range(count)]
