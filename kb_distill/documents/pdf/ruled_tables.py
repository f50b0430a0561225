"""Finds the tables that have borders between their columns, and sorts their words into cells."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median

from kb_distill.documents.pdf.lines import Line, Sheet, Word, line_of, lines_by_position
from kb_distill.documents.pdf.rows import Cells, row_lines, rows_by_baseline
from kb_distill.documents.pdf.rules import TOLERANCE, Rule
from kb_distill.text.sentences import CJK
from kb_distill.text.tables import MAX_SPANNING_CHARS

_MAX_RULES = 400  # in one direction; a page with more is a chart
_MAX_CELL_CHARS = 1500  # a frame round more text than this is the page's layout
_NAME = re.compile(rf"\w\w|[{CJK}]")

_Place = tuple[int, int]  # row, column


class _Grid:
    """Rules that cross each other. Rows are counted from the top."""

    def __init__(self, horizontal: list[Rule], vertical: list[Rule]) -> None:
        self.xs = _edges(vertical, horizontal)
        self.ys = _edges(horizontal, vertical)[::-1]
        self._depths = [-y for y in self.ys]
        # Where a border is missing, a place belongs to the cell to its left or above it.
        self.owners: dict[_Place, _Place] = {}
        for row, (top, bottom) in enumerate(pairwise(self.ys)):
            walls = {rule.at for rule in vertical if rule.covers((top + bottom) / 2)}
            ceiling = [rule for rule in horizontal if rule.at == top]
            for column, (left, right) in enumerate(pairwise(self.xs)):
                owner = (row, column)
                if column and left not in walls:
                    owner = self.owners[row, column - 1]
                elif row and not any(rule.covers((left + right) / 2) for rule in ceiling):
                    owner = self.owners[row - 1, column]
                self.owners[row, column] = owner

    def cell_of(self, word: Word) -> _Place | None:
        # A long word can run out of its cell, so its start decides.
        column = bisect_right(self.xs, min(word.left + TOLERANCE, word.right)) - 1
        row = bisect_right(self._depths, -word.y - 0.3 * word.size) - 1
        return self.owners.get((row, column))


def with_ruled_tables(
    lines: list[Line], horizontal: list[Rule], vertical: list[Rule], sheet: Sheet
) -> list[Line]:
    """The lines, with one for each row in place of those inside a table."""
    if max(len(horizontal), len(vertical)) > _MAX_RULES:
        return lines
    for grid in _grids(horizontal, vertical):
        cells: dict[_Place, list[Word]] = defaultdict(list)
        outside: list[Line] = []
        first = 0
        for line in lines:
            places = [grid.cell_of(word) for word in line.words]
            if not any(places):
                outside.append(line)
                continue
            first = first if cells else len(outside)
            for place, group in groupby(zip(places, line.words, strict=True), lambda x: x[0]):
                words = [word for _, word in group]
                if place:
                    cells[place] += words
                elif (rest := line_of(words, sheet)).text:
                    outside.append(rest)
        if rows := _rows(grid, cells, sheet):
            lines = [*outside[:first], *row_lines(rows), *outside[first:]]
    return lines


def _grids(horizontal: list[Rule], vertical: list[Rule]) -> Iterator[_Grid]:
    groups: list[tuple[set[Rule], list[Rule]]] = []
    for wall in vertical:
        crossed = {rule for rule in horizontal if rule.covers(wall.at) and wall.covers(rule.at)}
        touching = [group for group in groups if group[0] & crossed]
        groups = [group for group in groups if not group[0] & crossed]
        walls = [wall, *(other for _, others in touching for other in others)]
        groups.append((crossed.union(*(rules for rules, _ in touching)), walls))
    for rules, walls in groups:
        if rules and len((grid := _Grid(list(rules), walls)).xs) > 2 and len(grid.ys) > 2:
            yield grid


def _edges(rules: list[Rule], crossing: list[Rule]) -> list[float]:
    """Where the rules stand, and where the table ends if it has no outer border."""
    edges = sorted({rule.at for rule in rules})
    start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    before = [start] if start < edges[0] - 2 * TOLERANCE else []
    return before + edges + ([end] if end > edges[-1] + 2 * TOLERANCE else [])


def _rows(grid: _Grid, words: dict[_Place, list[Word]], sheet: Sheet) -> list[Cells]:
    """The table's rows; none if the grid is a figure or a frame."""
    cells = {place: tuple(lines_by_position(inside, sheet)) for place, inside in words.items()}
    lengths = {place: sum(len(line.text) for line in cell) for place, cell in cells.items()}
    # A diagram's lines cross unevenly, and its labels are short.
    uneven = len(set(grid.owners.values())) < 0.8 * len(grid.owners)
    named = any(_NAME.search(line.text) for cell in cells.values() for line in cell)
    if not named or (uneven and median(lengths.values()) < 5):
        return []
    short = {place: cells[place] for place in cells if lengths[place] <= MAX_SPANNING_CHARS}
    columns = sorted({column for _, column in cells})
    rows: list[Cells] = []
    for row in sorted({row for row, _ in cells}):
        owners = [grid.owners[row, column] for column in columns]
        # A cell is repeated wherever it spans, unless it is a title across the whole table.
        spanning = short if len(set(owners)) > 1 else {}
        places = zip(owners, columns, strict=True)
        rows.append([cells.get((row, column), spanning.get(owner, ())) for owner, column in places])
    if len(rows) == 2 and len(rows[1][0]) > 2:
        # Only the header is ruled off.
        rows[1:] = rows_by_baseline(rows[1])
    rows = [row for row in rows if any(row)]
    longest = max((sum(len(x.text) for x in cell) for row in rows for cell in row), default=0)
    full = sum(sum(map(bool, row)) > 1 for row in rows)
    sparse = len(cells) < 0.3 * len(set(grid.owners.values()))
    return rows if full >= 2 and not sparse and longest <= _MAX_CELL_CHARS else []
