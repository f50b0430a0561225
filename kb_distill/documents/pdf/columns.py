"""Puts columns in reading order, on pages that are drawn or scanned straight across them."""

from collections import Counter
from functools import partial
from itertools import groupby, pairwise
from statistics import median

from kb_distill.documents.pdf.lines import Line, Sheet, line_of

_MIN_LINES = 4
# As multiples of the font size.
_MIN_WIDTH = 10
_MIN_GUTTER = 0.8


def in_column_order(lines: list[Line], sheet: Sheet) -> list[Line]:
    """Pages that are drawn a column at a time, as most are, come back unchanged."""
    for gutter in _gutters(lines):
        ordered: list[Line] = []
        changed = False
        for crosses, group in groupby(lines, partial(_crosses, x=gutter)):
            run = list(group)
            left, right = ([], []) if crosses else _sides(run, gutter, sheet)
            if is_prose(left) and is_prose(right) and _alternates(run, gutter):
                # The right side can hold more columns.
                run, changed = left + in_column_order(right, sheet), True
            ordered += run
        if changed:
            return ordered
    return lines


def _gutters(lines: list[Line]) -> list[float]:
    """Places just left of where many lines, or their parts after a gap, begin."""
    if len(lines) < _MIN_LINES:
        return []
    size = median(line.size for line in lines)
    margin = min(line.left for line in lines)
    starts = [line.left for line in lines] + [
        after.left
        for line in lines
        for before, after in pairwise(line.words)
        if after.left - before.right > _MIN_GUTTER * size
    ]
    counts = Counter(round(2 * x / size) for x in starts if x > margin + _MIN_WIDTH * size)
    common = [step for step in counts if counts[step] + counts[step + 1] >= _MIN_LINES]
    return [(step - 1) * size / 2 for step in sorted(common)]


def _crosses(line: Line, x: float) -> bool:
    if not line.left < x < line.right:
        return False
    return not any(
        before.right <= x <= after.left and after.left - before.right > _MIN_GUTTER * line.size
        for before, after in pairwise(line.words)
    )


def _alternates(run: list[Line], x: float) -> bool:
    sides = [side for line in run for side in (line.left > x, line.right > x)]
    return sum(a != b for a, b in pairwise(sides)) >= 2 * _MIN_LINES - 1


def _sides(run: list[Line], x: float, sheet: Sheet) -> tuple[list[Line], list[Line]]:
    sides: tuple[list[Line], list[Line]] = ([], [])
    for line in run:
        if not line.left < x < line.right:
            sides[line.left >= x].append(line)
            continue
        for side, words in groupby(line.words, lambda word: word.left >= x):
            if (part := line_of(list(words), sheet)).text:
                sides[side].append(part)
    return sides


def is_prose(lines: list[Line]) -> bool:
    """Unlike a table's cells, wrapped lines fill their column and begin in mid-sentence."""
    if len(lines) < _MIN_LINES:
        return False
    widths = sorted(line.right - line.left for line in lines)
    usual = widths[len(widths) * 3 // 4]
    wrapped = sum(
        above.right - above.left > 0.8 * usual and _begins_in_mid_sentence(line)
        for above, line in pairwise(lines)
    )
    wide = usual > _MIN_WIDTH * median(line.size for line in lines)
    return wide and wrapped >= max(_MIN_LINES - 1, 0.2 * len(lines))


def _begins_in_mid_sentence(line: Line) -> bool:
    return line.text[0].isalpha() and not (line.text[0].isupper() or line.mono)
