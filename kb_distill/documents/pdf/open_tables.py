"""Finds the tables that have only white space between their columns."""

from bisect import bisect_right
from itertools import groupby, pairwise

from kb_distill.documents.pdf.lines import DOT_LEADER, Line, Sheet, line_of
from kb_distill.documents.pdf.rows import Cells, row_lines, rows_by_baseline
from kb_distill.documents.pdf.rules import Rule
from kb_distill.text.sentences import LIST_MARKER

# As multiples of the font size.
_HEADER_GAP = 0.9
_NARROWEST_GUTTER = 0.5
_ROW_STEP = 3

_Gutter = tuple[float, float]


def with_open_tables(lines: list[Line], horizontal: list[Rule], sheet: Sheet) -> list[Line]:
    """The lines, with one for each row in place of those inside a table."""
    result: list[Line] = []
    start = 0
    while start < len(lines):
        run, gutters = _aligned(lines, start)
        rows = _rows(run, gutters, sheet) if len(run) >= 3 else []
        if rows and _is_table(run, rows, horizontal):
            result += row_lines(rows)
            start += len(run)
        else:
            result.append(lines[start])
            start += 1
    return result


def _aligned(lines: list[Line], start: int) -> tuple[list[Line], list[_Gutter]]:
    """The lines from `start` on that leave the first one's gaps open, and those gaps."""
    header = lines[start]
    gutters = [
        (before.right, after.left)
        for before, after in pairwise(header.words)
        if after.left - before.right > _HEADER_GAP * header.size
    ]
    if not gutters or header.mono or LIST_MARKER.match(header.text):
        return [], []
    first = lines[start + 1] if start + 1 < len(lines) else header
    if first.words and first.words[0].right < header.left - _HEADER_GAP * header.size:
        gutters.insert(0, (first.words[0].right, header.left))  # the corner cell is empty
    run = [header]
    for line in lines[start + 1 :]:
        near = 0 < run[-1].y - line.y < _ROW_STEP * header.size
        if not near or not line.words or DOT_LEADER.search(line.text):
            break
        narrowed = [_narrowed(gutter, line) for gutter in gutters]
        if any(right - left < _NARROWEST_GUTTER * header.size for left, right in narrowed):
            break
        if line.right <= narrowed[0][0]:
            break  # a short line under the table, not a row
        run.append(line)
        gutters = narrowed
    return run, gutters


def _narrowed(gutter: _Gutter, line: Line) -> _Gutter:
    """The widest part of the gutter that the line's words leave open."""
    left, right = gutter
    inside = [word for word in line.words if word.right > left and word.left < right]
    starts = [left, *(word.right for word in inside)]
    ends = [*(word.left for word in inside), right]
    return max(zip(starts, ends, strict=True), key=lambda gap: gap[1] - gap[0])


def _rows(run: list[Line], gutters: list[_Gutter], sheet: Sheet) -> list[Cells]:
    borders = [(left + right) / 2 for left, right in gutters]
    columns: Cells = [() for _ in range(len(borders) + 1)]
    for line in run:
        for column, words in groupby(line.words, lambda word: bisect_right(borders, word.left)):
            if (part := line_of(list(words), sheet)).text:
                columns[column] += (part,)
    return rows_by_baseline(columns) if columns[0] else []


def _is_table(run: list[Line], rows: list[Cells], horizontal: list[Rule]) -> bool:
    """Formulas and figures line up too, so there must be a header of words, or many full rows."""
    header, first = run[:2]
    names = rows[0] if rows[0][0] else rows[0][1:]
    named = all(any(sum(map(str.isalpha, line.text)) > 1 for line in cell) for cell in names)
    ruled = any(
        first.y < rule.at < header.y and rule.covers(header.left) and rule.covers(header.right)
        for rule in horizontal
    )
    marked = ruled or (header.bold and not first.bold)
    regular = len(rows) >= 4 and len(rows[0]) >= 3 and all(all(row[1:]) for row in rows)
    return len(rows) >= 3 and named and (marked or regular)
