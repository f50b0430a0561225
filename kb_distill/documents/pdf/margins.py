"""Removes running heads, footers, page numbers and stamps.

Their words can change on every page, but their height does not. So the decision is made for a
height: it is a margin if the lines there mostly stand apart from the body and repeat each other.
"""

import re
from collections import Counter, defaultdict

from kb_distill.documents.pdf.lines import Line, body_size, line_spacing

_PAGE_NUMBER = re.compile(r"(?i:page )?[-–— ]*(\d{1,4}|[ivxl]{1,7})(?: ?(?:/|of) ?\d+)?[-–— ]*")
_MAX_STAMPS = 3  # more are the labels of a form, or a table's slanted header
_MARGIN = 0.2  # of the page's height; LaTeX's article class puts its page number at 0.17


def without_margins(pages: list[list[Line]]) -> list[list[Line]]:
    lines = [line for page in pages for line in page]
    size, spacing = body_size(lines), line_spacing(lines)
    outer = {line for page in pages for line in _outer_lines(page, size, spacing)}
    by_height = defaultdict(list)
    for line in lines:
        by_height[round(line.y)].append(line)

    margins = {line for line in outer if _is_own_number(line)}
    for height in {round(line.y) for line in outer}:
        band = [line for near in (-1, 0, 1) for line in by_height[height + near]]
        apart = [line for line in band if line in outer]
        patterns = Counter(pattern for pattern, _ in {(_pattern(x), x.page) for x in apart})
        repeated = [line for line in apart if patterns[_pattern(line)] > 1]
        if len({line.page for line in repeated}) < max(2, min(len(pages) / 3, 5)):
            continue
        if len(repeated) >= 0.6 * len(band):
            margins.update(x for x in apart if x in repeated or not _is_sentence(x))
        else:
            margins.update(x for x in repeated if patterns[_pattern(x)] >= len(pages) / 3)
    return [[line for line in page if line not in margins] for page in pages]


def without_stamps(pages: list[list[Line]]) -> list[list[Line]]:
    """Less the pale or slanted words that most pages have, anywhere on them."""
    stamps = [{_pattern(line) for line in page if line.stamped and not line.row} for page in pages]
    counts = Counter(pattern for page in stamps for pattern in page)
    usual = {pattern for pattern in counts if counts[pattern] >= max(2, 0.6 * len(pages))}
    if len(usual) > _MAX_STAMPS:
        return pages
    return [[x for x in page if not (x.stamped and _pattern(x) in usual)] for page in pages]


def _outer_lines(page: list[Line], size: float, spacing: float) -> list[Line]:
    """The few lines at the head and the foot that white space sets apart from the body."""
    outer = []
    downwards = sorted(page, key=lambda line: -line.y)
    for inwards in (downwards, downwards[::-1]):
        for count, line in enumerate(inwards[:3], start=1):
            if _MARGIN < line.height_on_page < 1 - _MARGIN or line.size > 1.15 * size:
                break
            # A running head can be set as a small table; a long table's rows are the body.
            if line.row and line.row.rows > 3:
                break
            if count == len(page):
                # Alone on a page, text is the body unless it is a single line.
                outer += inwards if count == 1 else []
            elif abs(line.y - inwards[count].y) > 1.4 * spacing * size:
                outer += inwards[:count]
                break
    return outer


def _pattern(line: Line) -> str:
    """What stays the same from page to page. A sentence has to repeat exactly."""
    if _is_sentence(line):
        return line.text
    if _PAGE_NUMBER.fullmatch(line.text):
        return "#"
    text = re.sub(r"\b[ivxl]+\b|\d+", "#", line.text)
    # A head in capitals often names the chapter and then the section, which changes sooner.
    return text[:16] if line.text.isupper() else text


def _is_sentence(line: Line) -> bool:
    return line.text[-1] in ".。" and not line.text.isupper() and not line.text.endswith("..")


def _is_own_number(line: Line) -> bool:
    number = _PAGE_NUMBER.fullmatch(line.text)
    return bool(number and number[1] in (line.label, str(line.page)))
