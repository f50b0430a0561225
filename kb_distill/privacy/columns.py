"""Finds the cells of a table that a heading, above them or beside them, calls personal data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from kb_distill.privacy.labels import LONGEST_HEADING, Label, heading_label

# Our own tables, drawn ones, those lined up with spaces, and pasted CSV.
_SPACES = r"(?<=\S) {2,}(?=\S)"
_BORDERS = [re.compile(b) for b in (r"\t", r"(?<!\\)[|│]", _SPACES, r",(?! )", r";(?! )")]
_QUOTED = re.compile(r'(?<![^,;])"[^"]*"')
_LINE = re.compile(r"^.*$", re.MULTILINE)
_RULE = re.compile(r"[\s|│:+=─┼├┤-]+")
_MOST_CARRIED = 2  # rows of headings


@dataclass(frozen=True)
class Cell:
    start: int
    end: int
    # Whether the heading alone is proof, so that the value need not look like one of its kind.
    sure: bool

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.end


@dataclass(frozen=True)
class _Column:
    label: Label
    left: int
    right: int
    width: int  # of its row, in cells
    sure: bool


def cells_under(label: Label, text: str) -> list[Cell]:
    return [cell for found, cell in _labelled(text) if found == label]


def open_headings(text: str) -> str:
    """The rows of headings of a table that may go on after the text, each with its line end."""
    lines = text.rstrip().split("\n")
    borders = [border for border in _BORDERS if border.search(lines[-1])]
    rows = [
        f"{line}\n"
        for line in (lines if borders else ())
        if not re.search(r"\d{3}", line)
        and any(heading_label(line[a:b]) for border in borders for a, b in _cells(border, line))
    ]
    return "".join(list(dict.fromkeys(rows))[-_MOST_CARRIED:])


@lru_cache(maxsize=4)  # each finder asks in turn
def _labelled(text: str) -> list[tuple[Label, Cell]]:
    return [found for border in _BORDERS if border.search(text) for found in _read(border, text)]


def _read(border: re.Pattern[str], text: str) -> Iterator[tuple[Label, Cell]]:
    columns: dict[int, _Column] = {}
    widest, unbroken = 0, False
    for line in _LINE.finditer(text):
        row, at = line[0], line.start()
        if not row.strip():
            widest, unbroken = 0, False
        if _RULE.fullmatch(row) or not (cells := _cells(border, row)):
            continue
        labels = [heading_label(row[start:end]) for start, end in cells]
        # A title may stand above the headings, but it has fewer cells.
        heads = len(cells) > widest and all(end - start <= LONGEST_HEADING for start, end in cells)
        if heads and any(labels) and not widest:
            columns, unbroken = {}, True
        for index, (start, end) in enumerate(cells):
            above = columns.get(index)
            if border.pattern == _SPACES and (not above or above.width != len(cells)):
                above = next(
                    (c for c in columns.values() if c.left < end and start < c.right), None
                )
            if (label := labels[index]) and (heads or index) and not (above and above.sure):
                # The first of two columns often holds the names of fields.
                sure = heads and (index > 0 or len(cells) > 2)
                columns[index] = _Column(label, start, end, len(cells), sure)
                unbroken |= heads
            if label or start == end:
                continue
            if above:
                yield above.label, Cell(at + start, at + end, above.sure and unbroken)
            if index and (beside := labels[index - 1] or labels[0]):
                yield beside, Cell(at + start, at + end, len(cells) == 2 and not heads)
        widest = max(widest, len(cells))


def _cells(border: re.Pattern[str], row: str) -> list[tuple[int, int]]:
    """The span of each cell without its padding; none if the line is no row."""
    unquoted = _QUOTED.sub(lambda quoted: "x" * len(quoted[0]), row)
    edges = [edge for found in border.finditer(unquoted) for edge in found.span()]
    if not edges:
        return []
    cells = []
    for start, end in zip([0, *edges[1::2]], [*edges[::2], len(row)], strict=True):
        start = end - len(row[start:end].lstrip(' "`'))
        cells.append((start, start + len(row[start:end].rstrip(' "`'))))
    is_boxed = row.lstrip().startswith(("|", "│"))
    return cells[is_boxed : len(cells) - row.rstrip().endswith(("|", "│"))]
