"""Gathers a PDF's lines into paragraphs, list items, code and tables, across pages and columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from kb_distill.core.chunk import Kind, PageStart
from kb_distill.documents.parts import Block, Heading, Part
from kb_distill.documents.pdf.joining import Joiner
from kb_distill.documents.pdf.lines import Line, body_size, line_spacing
from kb_distill.text.sentences import LIST_MARKER
from kb_distill.text.tables import row_text

_MONO_WIDTH = 0.6  # of a character, as a multiple of the font size


@dataclass(frozen=True)
class _Layout:
    """How the document sets its body text."""

    size: float
    spacing: float
    width: float
    typewritten: bool  # then a fixed pitch does not mean code


@dataclass
class _Run:
    """The lines of one block."""

    lines: list[Line]
    kind: Kind
    gap: str = "\n\n"


def gather_blocks(flow: list[Line | Heading], joiner: Joiner) -> list[Part]:
    layout = _measure([line for line in flow if isinstance(line, Line)])
    parts: list[Part] = []
    for _, group in groupby(flow, key=type):
        items = list(group)
        parts += [item for item in items if isinstance(item, Heading)]
        lines = [item for item in items if isinstance(item, Line)]
        parts += [_block(run, joiner) for run in _runs(lines, layout)]
    return parts


def _measure(lines: list[Line]) -> _Layout:
    if not lines:
        return _Layout(size=10, spacing=1.2, width=0, typewritten=False)
    widths = sorted(line.right - line.left for line in lines)
    size = body_size(lines)
    return _Layout(
        size=size,
        spacing=line_spacing(lines),
        # A document of nothing but short lines has no wrapped ones.
        width=max(widths[len(widths) * 4 // 5], 15 * size),
        typewritten=sum(line.mono for line in lines) > 0.95 * len(lines),
    )


def _runs(lines: list[Line], layout: _Layout) -> list[_Run]:
    runs: list[_Run] = []
    footnotes: list[_Run] = []
    for body, notes in _pages(lines, layout):
        for line in body:
            if not (runs and _extend(runs[-1], line, layout)):
                runs.append(_start(runs[-1] if runs else None, line, layout))
        for i, line in enumerate(notes):
            if not (i and _extend(footnotes[-1], line, layout)):
                footnotes.append(_start(None, line, layout))
    # Left in place, footnotes would break the paragraphs and lists that run over a page.
    return runs + footnotes


def _pages(lines: list[Line], layout: _Layout) -> Iterator[tuple[list[Line], list[Line]]]:
    """Each page's body, and the footnotes under it."""
    for _, group in groupby(lines, key=lambda line: line.page):
        page = list(group)
        cut = len(page)
        while cut and page[cut - 1].size < 0.88 * layout.size:
            cut -= 1
        while cut < len(page) and not _opens_footnote(page[cut]):
            cut += 1
        yield page[:cut], page[cut:]


def _opens_footnote(line: Line) -> bool:
    marked = line.text[0].isdigit() or line.text[0] in "*∗†‡"
    return marked and line.height_on_page < 0.5 and not (line.mono or line.tabular)


def _start(before: _Run | None, line: Line, layout: _Layout) -> _Run:
    kind: Kind = "item" if LIST_MARKER.match(line.text) else "prose"
    if line.mono and not layout.typewritten:
        kind = "code"
    if line.row:
        kind = "table"
    if before is None:
        return _Run([line], kind)
    last = before.lines[-1]
    # Rows of a table and lines of an address are not paragraphs.
    row = before.kind == kind == "prose" and (
        (last.tabular and line.tabular) or (_is_close(last, line, layout) and not _is_closed(last))
    )
    return _Run([line], kind, "\n" if row or before.kind == kind == "item" else "\n\n")


def _extend(run: _Run, line: Line, layout: _Layout) -> bool:
    """Adds the line to the run, if it belongs there."""
    last = run.lines[-1]
    if run.kind == "table" or line.row:
        return _extend_table(run, line)
    if run.kind == "code":
        step = last.y - line.y
        # One blank line does not end a listing, nor does a comment in another font.
        belongs = (line.mono and step < 2.6 * layout.spacing * line.size) or (
            line.size == last.size != layout.size and _is_close(last, line, layout)
        )
        if not belongs and len(run.lines) == 1 and _is_close(last, line, layout):
            # A paragraph can begin with a whole line of file names.
            belongs = last.size == line.size and _is_full(run, line, layout)
            run.kind = "prose" if belongs else "code"
    else:
        belongs = _wraps(run, line, layout)
    if belongs:
        run.lines.append(line)
    return belongs


def _extend_table(run: _Run, line: Line) -> bool:
    header, last = run.lines[0], run.lines[-1]
    if not (header.row and line.row):
        return False
    if line.row.number == 0:
        # A table that goes on overleaf repeats its header, or has none there.
        if line.page == last.page or len(line.row.cells) != len(header.row.cells):
            return False
        if line.text == header.text:
            return True
        if line.bold or last.height_on_page > 0.3:
            return False
    run.lines.append(line)
    return True


def _wraps(run: _Run, line: Line, layout: _Layout) -> bool:
    last = run.lines[-1]
    if abs(line.size - last.size) > 0.07 * last.size and (line.mono or _is_closed(last)):
        return False
    if abs(line.size - last.size) > 0.15 * last.size:
        return False
    if (run.lines[0].tabular or line.tabular) and line.left < run.lines[0].left + line.size:
        return False  # the next row of a table
    full = _is_full(run, line, layout)
    # A wrapped line can begin with a dash or with "3." by chance, but not with a bullet.
    if marker := LIST_MARKER.match(line.text):
        by_chance = full and run.kind == "prose" and not _is_closed(last)
        if not (by_chance and marker[0][0] in "-–(0123456789" and _is_close(last, line, layout)):
            return False
    if line.page != last.page or line.y > last.y + 3 * last.size:
        return full and (not _is_closed(last) or (line.text[0].islower() and not line.mono))
    if not _is_close(last, line, layout):
        # An abstract or a quotation may be set more loosely than the body.
        unfinished = full and not _is_closed(last) and line.text[0].islower() and not line.mono
        return unfinished and last.y - line.y < 2.5 * line.size
    shift = (line.left - last.left) / line.size
    if (shift > 4 and not line.mono) or run.lines[0].tabular:
        return not _is_closed(last)  # a table cell's second line
    if _is_closed(last) and not line.text[0].islower():
        # An indent opens a paragraph, unless it hangs under an item's or a term's first line.
        hangs = len(run.lines) == 1 and (run.kind == "item" or shift > 2)
        if (shift > 0.5 and not hangs) or (shift < -0.5 and len(run.lines) > 1):
            return False
    return full or (last.text.endswith("-") and line.text[0].islower())


def _is_close(line: Line, below: Line, layout: _Layout) -> bool:
    step = (line.y - below.y) / max(line.size, below.size)
    return line.page == below.page and -0.5 < step < 1.2 * layout.spacing


def _is_closed(line: Line) -> bool:
    return line.text.rstrip("\"'”’)）⁰¹²³⁴⁵⁶⁷⁸⁹ ").endswith(tuple(".!?:。！？："))


def _is_full(run: _Run, following: Line, layout: _Layout) -> bool:
    """Whether the run's last line had no room left for the word that follows."""
    last = run.lines[-1]
    # Checked first, since one overlong line makes its neighbours look short.
    mid_sentence = following.text[0].islower() and not (_is_closed(last) or following.mono)
    if mid_sentence and last.right - last.left > 0.85 * layout.width:
        return True
    column = [
        line
        for line in (*run.lines[-4:], following)
        if line.page == last.page and line.left < last.right and line.right > last.left
    ]
    edge = max((line.right for line in column), default=last.right)
    word = following.text.partition(" ")[0]
    letters = len(word) + 1 if word.isascii() else min(len(word), 8)
    needed = (following.right - following.left) * letters / len(following.text)
    # Ragged text may leave a word over although it would fit; a finished sentence may not.
    leeway = last.size * (1 if _is_closed(last) else 4)
    wide = last.right - last.left + needed > (0.85 if _is_closed(last) else 0.6) * layout.width
    narrow_prose = (
        following.text[0].islower() and last.text.count(" ") >= 4 and not _is_closed(last)
    )
    return last.right + needed + leeway > edge and (wide or narrow_prose or len(run.lines) > 1)


def _block(run: _Run, joiner: Joiner) -> Block:
    if run.kind == "table":
        rows = [row_text(map(joiner.join, line.row.cells)) for line in run.lines if line.row]
        pieces = [row + "\n" for row in rows[:-1]] + rows[-1:]
    else:
        pieces = _code_pieces(run.lines) if run.kind == "code" else joiner.pieces(run.lines)
    pages: list[PageStart] = []
    offset = 0
    for line, piece in zip(run.lines, pieces, strict=True):
        if not pages or pages[-1].page != line.page:
            pages.append(PageStart(offset, line.page, line.label))
        offset += len(piece)
    return Block("".join(pieces), run.kind, run.gap, tuple(pages))


def _code_pieces(lines: list[Line]) -> list[str]:
    """Lines of code with their indents, which the PDF holds only as positions."""
    pieces = []
    for _, group in groupby(lines, key=lambda line: line.page):
        page = list(group)
        margin = min(line.left for line in page)
        for line in page:
            indent = round((line.left - margin) / (_MONO_WIDTH * line.size))
            # Further than any code is indented, the listing has moved to the next column.
            pieces.append(" " * (indent if indent <= 32 else 0) + line.text + "\n")
    pieces[-1] = pieces[-1].rstrip()
    return pieces
