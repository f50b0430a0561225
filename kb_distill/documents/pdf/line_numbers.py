"""Removes the numbers that preprints, bills and court papers print beside their lines."""

from collections import Counter
from itertools import pairwise

from kb_distill.documents.pdf.columns import is_prose
from kb_distill.documents.pdf.lines import Line, Sheet, Word, line_of

_FEWEST = 3
_PLEADING = 20  # numbers, evenly down a page whatever is on it


def without_line_numbers(lines: list[Line], sheet: Sheet, known: set[int]) -> list[Line]:
    """`known` gathers where they stand, since a page of a few lines cannot show what they are."""
    for side in (0, -1):
        ends = {line.words[side]: line for line in lines if _is_apart(line, side)}
        if not ends:
            continue
        # They are in a margin, so all but the odd running head lies to one side of them.
        rest = [[word for word in line.words if word not in ends] for line in lines]
        lefts = sorted(words[0].left for words in rest if words)
        rights = sorted(words[-1].right for words in rest if words)
        if not lefts:
            continue
        left, right = lefts[len(lefts) // 12], rights[-1 - len(rights) // 12]
        numbers = [x for x in ends if (x.left > right if side else x.right < left)]
        numbers.sort(key=lambda word: -word.y)
        places = {round(word.right / 4) for word in numbers}
        if not numbers or (not _counts_up(numbers) and len(numbers) > 1):
            continue
        gone = set(numbers)
        kept = [_without(line, gone, sheet) for line in lines]
        body = [line for line in kept if line and line.text]
        if _numbers_lines(numbers, body, side) or (places <= known and not _has_rows(body)):
            known |= places
            lines = body
    return lines


def _is_apart(line: Line, side: int) -> bool:
    word = line.words[side]
    if not (word.text.isascii() and word.text.isdecimal() and len(word.text) < 6):
        return False
    if len(line.words) == 1:
        return True
    gap = word.left - line.words[-2].right if side else line.words[1].left - word.right
    return gap > 0.5 * line.size


def _without(line: Line, numbers: set[Word], sheet: Sheet) -> Line | None:
    words = [word for word in line.words if word not in numbers]
    return line if len(words) == len(line.words) else line_of(words, sheet) if words else None


def _steps(numbers: list[Word]) -> Counter[int]:
    return Counter(int(below.text) - int(above.text) for above, below in pairwise(numbers))


def _counts_up(numbers: list[Word]) -> bool:
    steps = _steps(numbers)
    return max(steps[1], steps[2], steps[5], steps[10]) >= 0.8 * steps.total()


def _numbers_lines(numbers: list[Word], body: list[Line], side: int) -> bool:
    """Unlike those of clauses or of a table's rows, they count lines that wrap."""
    if len(numbers) < _FEWEST or not body:
        return False
    top, foot = numbers[0].y + numbers[0].size / 2, numbers[-1].y - numbers[0].size / 2
    middle = (min(line.left for line in body) + max(line.right for line in body)) / 2
    beside = [
        x for x in body if foot < x.y < top and (x.right > middle if side else x.left < middle)
    ]
    gaps = [above.y - below.y for above, below in pairwise(numbers)]
    if len(numbers) >= _PLEADING and max(gaps) - min(gaps) < 1:
        level = {round(line.y) + near for line in beside for near in (-1, 0, 1)}
        if sum(round(word.y) not in level for word in numbers) >= _FEWEST:
            return True
    counted = int(numbers[-1].text) - int(numbers[0].text) + 1
    return len(beside) <= 1.25 * counted and not _has_rows(beside) and is_prose(beside)


def _has_rows(lines: list[Line]) -> bool:
    return sum(line.tabular for line in lines) > 0.5 * len(lines)
