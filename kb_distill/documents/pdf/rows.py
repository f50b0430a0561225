"""Turns a table's cells into lines, one for each row, that flow with the rest of the page."""

import re
from dataclasses import replace
from itertools import pairwise

from kb_distill.documents.pdf.lines import Line, Row, without_words

Cells = list[tuple[Line, ...]]  # one row

_FIGURE = re.compile(r"[^\w\s]{0,2} ?\d[\d.,:]* ?(?:[^\W\d]{1,3}|[^\w\s])?")


def rows_by_baseline(columns: Cells) -> list[Cells]:
    """Rows without rules between them: each line of the first column opens one."""
    openers = [*columns[0], *_late_starts(columns)]
    rows: list[Cells] = [[() for _ in columns] for _ in openers]
    for column, lines in enumerate(columns):
        for line in lines:
            above = sum(opener.y > line.y - 0.5 * line.size for opener in openers)
            rows[max(0, above - 1)][column] += (line,)
    return rows


def _late_starts(columns: Cells) -> list[Line]:
    """A line of each row that has nothing in the first column, and is no cell's second line."""
    placed = [(line, column) for column, lines in enumerate(columns) for line in lines]
    levels: list[dict[int, Line]] = []
    y = float("inf")
    for line, column in sorted(placed, key=lambda entry: -entry[0].y):
        if y - line.y > 0.5 * line.size:
            levels.append({})
            y = line.y
        levels[-1][column] = line
    starts = []
    for above, level in pairwise([{}, *levels]):
        texts = [line.text for line in level.values()]
        # A figure does not wrap, and the cells of a row seldom all do so at once.
        figures = all(
            column in above and _FIGURE.fullmatch(above[column].text) and _FIGURE.fullmatch(x.text)
            for column, x in level.items()
        )
        full = len(level) == len(columns) - 1 > 1 and not any(text[0].islower() for text in texts)
        if 0 not in level and (figures or full):
            starts.append(next(iter(level.values())))
    return starts


def row_lines(rows: list[Cells]) -> list[Line]:
    lines = []
    for number, cells in enumerate(rows):
        inside = [line for cell in cells for line in cell]
        row = Row(tuple(tuple(map(without_words, cell)) for cell in cells), number, len(rows))
        lines.append(
            replace(
                max(inside, key=lambda line: len(line.text)),
                text=" ".join(line.text for line in inside),
                left=min(line.left for line in inside),
                right=max(line.right for line in inside),
                bold=all(line.bold for line in inside),
                tabular=True,
                words=(),
                row=row,
            )
        )
    return lines
