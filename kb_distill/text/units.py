"""Cuts a section into the smallest pieces that can be quoted alone, and links those that cannot.

A unit is a sentence with any code that it runs into, a list item, or a table row. Chunks are read
as one text, so a unit or a list goes on across a chunk's edge.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise, takewhile

from kb_distill.core.chunk import Chunk, Kind
from kb_distill.text.language import HAN
from kb_distill.text.sentences import LIST_MARKER, sentence_spans
from kb_distill.text.tables import header_of, is_row, without_padding

_WITHIN_A_STEP = 120  # words
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[^`\n]*\n.*?(?:^[ \t]*\1[`~]*[ \t]*$|\Z)", re.M | re.S)
_WORD = re.compile(rf"[{HAN}]{{1,2}}|[^\s{HAN}]+")
_LEADS_IN = re.compile(r"[:：][*_]*$")
_ENDED = re.compile(r"[.!?。！？…][\"'”’)）\]*_`⁰¹²³⁴-⁹]*$")
_ANNOUNCES = re.compile(
    r"(?i)\b(?:follow\w*|below|these|steps|several|two|three|four|five|six|seven)\b|如下|以下|下列"
)
_NUMBERED = re.compile(r"\s*[(（]?(?:\d+|[a-z一二三四五六七八九十])[.)）、]")
_NEXT_STEP = re.compile(
    r"(?i)(?:and |now,? )?(?:then|next,|finally|lastly|afterwards|after (?:that|this)|first\b"
    r"|second,|third,|once (?:you|that|this|done))|now\b|然后|接着|接下来|最后|其次"
)
_REFERS_BACK = re.compile(
    r"(?:It|Its|This(?! (?:document|book|manual|chapter|section|guide))|These|They|Their|That|Those"
    r"|He|She|His|Her|Such|Otherwise|Both|Instead|To do (?:this|so|that))\b|[它他她这该此]|否则"
    r"|(?:For (?:example|instance)|However|Alternatively|Or|But|In (?:this|that) case)\b"
    r"|(?:\w+,? ){1,3}(?:they|these|it(?! (?:is|was|may be|can be|should be)))\b"
)


def count_words(text: str) -> int:
    """Two Chinese characters count as a word."""
    return len(_WORD.findall(text))


@dataclass(frozen=True)
class Span[AnyChunk: Chunk]:
    chunk: AnyChunk
    start: int
    end: int
    kind: Kind

    @property
    def text(self) -> str:
        return self.chunk.text[self.start : self.end]


@dataclass(eq=False)
class Unit[AnyChunk: Chunk]:
    spans: list[Span[AnyChunk]]
    lead: Unit[AnyChunk] | None = None  # the lead-in of its list, or its table's header
    antecedent: Unit[AnyChunk] | None = None  # the sentence that its first words refer to
    introduces: list[Unit[AnyChunk]] = field(default_factory=list)  # items or rows
    steps: list[Unit[AnyChunk]] = field(default_factory=list)  # the procedure that it is part of

    @property
    def kind(self) -> Kind:
        return self.spans[0].kind

    @property
    def chunk(self) -> AnyChunk:
        return self.spans[0].chunk

    @property
    def text(self) -> str:
        runs = (list(run) for _, run in groupby(self.spans, lambda span: id(span.chunk)))
        return "\n".join(run[0].chunk.text[run[0].start : run[-1].end] for run in runs)

    @cached_property
    def words(self) -> int:
        return count_words(self.text)

    @property
    def leads_in(self) -> bool:
        return self.spans[-1].kind != "code" and bool(_LEADS_IN.search(self.spans[-1].text))


def units_of[AnyChunk: Chunk](chunks: Iterable[AnyChunk]) -> list[Unit[AnyChunk]]:
    """`chunks` follow each other in one section."""
    units: list[Unit[AnyChunk]] = []
    header = ""  # of the table that is being read
    for span in (span for chunk in chunks for span in _spans(chunk)):
        if span.kind != "table":
            header = ""
        elif not header:
            header = without_padding(span.text)
        elif not span.start and span.text == header:
            continue  # repeated by the chunker
        if units and _continues(units[-1], span):
            units[-1].spans.append(span)
        else:
            units.append(Unit([span]))
    units = _with_whole_steps(units)
    _link_lists(units)
    _link_sentences(units)
    return units


def _spans[AnyChunk: Chunk](chunk: AnyChunk) -> Iterator[Span[AnyChunk]]:
    """Each listing whole, and between them the sentences and rows."""
    text = chunk.text
    lines = [line.span() for line in re.finditer(r"^.*$", text, re.MULTILINE)]
    listings = [(lines[a][0], lines[b][1]) for a, b in chunk.code if b < len(lines)]
    # Fences also mark code inside a list item, and in a reply that a model wrote.
    for (_, start), (end, _) in pairwise([(0, 0), *listings, (len(text), 0)]):
        listings += [match.span() for match in _FENCED.finditer(text, start, end)]
    at = 0
    for start, end in [*sorted(listings), (len(text), len(text))]:
        yield from _prose_spans(chunk, at, start)
        if code := text[start:end].rstrip():
            yield Span(chunk, start, start + len(code), "code")
        at = end


def _prose_spans[AnyChunk: Chunk](
    chunk: AnyChunk, first: int, last: int
) -> Iterator[Span[AnyChunk]]:
    text, done, in_table = chunk.text, first, False
    for start, end in ((first + a, first + b) for a, b in sentence_spans(text[first:last])):
        if start < done:
            continue
        line_start = text.rfind("\n", 0, start) + 1
        opens_line = not text[line_start:start].strip()
        kind: Kind = "prose"
        if opens_line and is_row(text[line_start:end]):
            kind, start = "table", line_start
            if not in_table or "\n\n" in text[done:start]:
                end = max(end, start + len(header_of(text[start:last].partition("\n\n")[0])))
        elif opens_line and LIST_MARKER.match(text, start, end):
            kind, start = "item", line_start
        done, in_table = end, kind == "table"
        yield Span(chunk, start, end, kind)


def _continues[AnyChunk: Chunk](unit: Unit[AnyChunk], span: Span[AnyChunk]) -> bool:
    last = unit.spans[-1]
    if "table" in (span.kind, unit.kind):
        return False
    if span.kind == "code":
        return True
    gap = span.chunk.text[last.end : span.start] if span.chunk is last.chunk else "\n\n"
    new_paragraph = gap.count("\n") > 1
    if unit.kind == "item":
        indent = _indent(span.text if span.kind == "item" else gap.rpartition("\n")[2])
        if indent > _indent(unit.spans[0].text) or (span.kind == "prose" and "\n" not in gap):
            return True
    if span.kind == "item":
        return False
    if last.kind == "code":
        return span.text[0].islower() or span.text[0] == "("
    if unit.leads_in or (span.text[0].islower() and not _ENDED.search(last.text)):
        return True
    # What a lead-in introduces, where the format does not say that it is code, is a paragraph.
    introduced = any(_LEADS_IN.search(earlier.text) for earlier in unit.spans[:-1])
    return introduced and not new_paragraph and all(s.kind != "code" for s in unit.spans)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _with_whole_steps[AnyChunk: Chunk](units: Sequence[Unit[AnyChunk]]) -> list[Unit[AnyChunk]]:
    """A few sentences between step 2 and step 3 belong to step 2, though they are not set in."""
    kept: list[Unit[AnyChunk]] = []
    step, last = 0, 0  # the latest step's place and number
    for unit in units:
        if unit.kind == "item" and (number := re.match(r"\s*\(?(\d+)", unit.text)):
            between = kept[step + 1 :] if last and int(number[1]) == last + 1 else []
            if sum(count_words(other.text) for other in between) <= _WITHIN_A_STEP:
                for other in between:
                    kept[step].spans += other.spans
                del kept[len(kept) - len(between) :]
            step, last = len(kept), int(number[1])
        kept.append(unit)
    return kept


def _link_lists[AnyChunk: Chunk](units: Sequence[Unit[AnyChunk]]) -> None:
    def shape(unit: Unit[AnyChunk]) -> tuple[Kind, bool]:
        return unit.kind, unit.kind == "item" and bool(_NUMBERED.match(unit.text))

    before: Unit[AnyChunk] | None = None
    for (kind, numbered), group in groupby(units, shape):
        run = list(group)
        if kind in ("item", "table"):
            if before and ((numbered and len(run) > 1) or _announces(before)):
                before.introduces = run
                for unit in run:
                    unit.lead = before
            for unit in run if numbered else ():
                unit.steps = run
        if kind == "table":
            _link_rows(run)
        before = run[-1]


def _announces[AnyChunk: Chunk](unit: Unit[AnyChunk]) -> bool:
    unfinished = unit.spans[-1].kind == "prose" and not _ENDED.search(unit.text)
    return unit.leads_in or unfinished or bool(_ANNOUNCES.search(unit.text))


def _link_rows[AnyChunk: Chunk](rows: Sequence[Unit[AnyChunk]]) -> None:
    """Two tables in a row have a blank line between them."""
    header = rows[0]
    for above, row in pairwise(rows):
        between = row.chunk.text[above.spans[0].end : row.spans[0].start]
        if row.chunk is above.chunk and between.count("\n") > 1:
            header = row
        else:
            row.lead = header
            header.introduces.append(row)


def _link_sentences[AnyChunk: Chunk](units: Sequence[Unit[AnyChunk]]) -> None:
    def is_step(unit: Unit[AnyChunk]) -> bool:
        return unit.kind == "prose" and bool(_NEXT_STEP.match(unit.text))

    for index, (before, unit) in enumerate(pairwise(units)):
        if before.kind == unit.kind == "prose" and _REFERS_BACK.match(unit.text):
            unit.antecedent = before
        if before.kind == "prose" and is_step(unit) and not unit.steps:
            steps = [before, *takewhile(is_step, units[index + 1 :])]
            for step in steps:
                step.steps = steps
