"""Removes tables of contents and indexes, which match every query and answer none."""

import re
from itertools import pairwise

from kb_distill.documents.contents_titles import CONTENTS_TITLE
from kb_distill.documents.pdf.lines import Line

_LEADER = re.compile(r"(?:[.·…] ?){4}\W{0,3}(\d{1,4}|[ivxl]{1,7})$")
_REFERENCE = re.compile(r"[\s.,–-](\d{1,4}|[ivxl]{1,7})(?: ?ff?\.?)?,?$")
_MAX_WRAP = 4  # lines in a row without a page number: a long title, or an index's letter


def without_contents(pages: list[list[Line]]) -> list[list[Line]]:
    """Drops runs of entries rather than pages, since a paper's text follows on the same page."""
    kept = []
    runs_on = False
    for page in pages:
        dropped: set[int] = set()
        for run in _runs(page):
            before = range(max(0, run[0] - _MAX_WRAP), run[0])
            titles = [i for i in before if CONTENTS_TITLE.fullmatch(page[i].text)]
            dense = len(run) >= 0.4 * (run[-1] - run[0] + 1)
            if titles and dense and len(run) >= 2:
                first = titles[-1]
            elif runs_on and dense and _continues(page, run, len(pages)):
                first = 0
            elif dense and _is_index([page[i] for i in run], len(pages)):
                first = run[0] if any(line.text[-1] in ".。" for line in page[: run[0]]) else 0
            elif _has_rising_leaders([page[i] for i in run], len(pages)):
                first = run[0]
            else:
                continue
            dropped.update(range(first, run[-1] + 1))
        runs_on = bool(dropped) and max(dropped) >= len(page) - _MAX_WRAP
        kept.append([line for i, line in enumerate(page) if i not in dropped])
    return kept


def _runs(page: list[Line]) -> list[list[int]]:
    """The indexes of lines that end in a number, grouped where they lie close together."""
    runs: list[list[int]] = []
    for i, line in enumerate(page):
        if _REFERENCE.search(line.text):
            between = page[runs[-1][-1] + 1 : i] if runs else []
            prose = any(other.text[-1] in ".。" and len(other.text) > 30 for other in between)
            if not runs or len(between) > _MAX_WRAP or prose:
                runs.append([])
            runs[-1].append(i)
    return runs


def _continues(page: list[Line], run: list[int], page_count: int) -> bool:
    """Whether the entries carry on from the page before, and are not "Chapter 1" and a table."""
    if run[0] > _MAX_WRAP or any(line.text[-1] in ".:。" for line in page[: run[0]]):
        return False
    if leaders := [found[1] for i in run if (found := _LEADER.search(page[i].text))]:
        beyond = sum(number.isdigit() and int(number) > page_count for number in leaders)
        return beyond <= len(leaders) / 2
    one_size = max(line.size for line in page) < 1.3 * min(page[i].size for i in run)
    cited = sum(bool(re.search(r", \d+$", page[i].text)) for i in run) >= len(run) / 2
    return len(run) >= max(3, len(page) / 2) and (one_size or cited)


def _is_index(entries: list[Line], page_count: int) -> bool:
    """Many terms, mostly in alphabetical order, each with a comma and one of the pages."""
    cited = [
        line.text.casefold()
        for line in entries
        if (number := re.search(r", (\d{1,4})$", line.text)) and int(number[1]) <= page_count
    ]
    ordered = sum(a <= b for a, b in pairwise(cited))
    return len(cited) >= max(15, 0.8 * len(entries)) and ordered >= 0.75 * len(cited)


def _has_rising_leaders(entries: list[Line], page_count: int) -> bool:
    """Price lists have dot leaders too, but their numbers are not this document's pages."""
    found = [leader[1] for line in entries if (leader := _LEADER.search(line.text))]
    numbers = [int(number) for number in found if number.isdigit()]
    rising = sum(a <= b <= page_count for a, b in pairwise(numbers))
    return len(numbers) >= max(4, len(entries) / 2) and rising >= 0.9 * (len(numbers) - 1)
