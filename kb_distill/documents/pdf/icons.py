"""Notices tables whose cells are pictures, such as ticks and crosses, which cannot be read."""

import re
from collections import Counter

from kb_distill.documents.pdf.drawing import Box
from kb_distill.documents.pdf.lines import Line

_NAME = re.compile(r"[^\W\d]{3}|[^\W\d\x00-\u2e7f]")
_MAX_ICONS = 300  # more are a chart


def has_icons_in_cells(lines: list[Line], icons: list[Box]) -> bool:
    """Whether small pictures stand under a header's words, level with two of its rows."""
    if not 1 < len(icons) <= _MAX_ICONS:
        return False
    headers = [
        x for x in lines if x.tabular and sum(bool(_NAME.match(w.text)) for w in x.words) > 1
    ]
    cells = set()
    for left, bottom, right, top in icons:
        row = next((x for x in lines if x.left < left and bottom - 3 < x.y < top), None)
        if not row or not _NAME.search(row.text) or _has_word(row, left - 4, right + 4):
            continue
        above = [x for x in headers if x.y > top and _has_word(x, left - x.size, right + x.size)]
        cells |= {(row, header) for header in above}
    return any(rows > 1 for rows in Counter(header for _, header in cells).values())


def _has_word(line: Line, left: float, right: float) -> bool:
    return any(word.left < right and left < word.right for word in line.words)
