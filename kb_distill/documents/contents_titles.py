"""Tells tables of contents and indexes by their titles, in any format."""

import re
from collections.abc import Sequence
from itertools import pairwise

from kb_distill.documents.parts import Block, Heading

CONTENTS_TITLE = re.compile(
    r"(?i)(?:table of )?contents|list of (?:tables|figures|examples)|(?:subject |general )?index"
    r"|(?:inhalts|stichwort|abbildungs|tabellen)verzeichnis|inhalt|table des matières|sommaire"
    r"|[íi]ndice|contenido|sumário|содержание|оглавление|目 ?[录錄次]|索 ?引"
)
_INDEX_TITLE = re.compile(
    r"(?i)\b(?:index|indices|indexes|register|[íi]ndice)\b|verzeichnis|索 ?引"
)
# Pages after a leader or a comma, or the line of an Info node.
_INDEX_REFERENCE = re.compile(
    r"(?:[.·] ?[.·] ?|, )\d{1,4}(?:(?:, ?|[–-])\d{1,4}){0,30}(?![\w.%])|\(line +\d+\)"
)
_WORD = re.compile(r"[^\W\d]\S*")
_FEWEST_ENTRIES, _WORDS_AN_ENTRY = 6, 7


def is_index(trail: Sequence[Heading], blocks: Sequence[Block]) -> bool:
    """A title such as "Concept index", over little but terms in order, with their pages.

    The title alone would not do: a chapter may be about a price index or a database's.
    """
    if not any(_INDEX_TITLE.search(heading.text) for heading in trail[-2:]):
        return False
    text = "\n".join(block.text for block in blocks)
    entries = [_WORD.findall(entry) for entry in _INDEX_REFERENCE.split(text)[:-1]]
    initials = [words[0][0].casefold() for words in entries if words]
    return (
        len(initials) >= _FEWEST_ENTRIES
        and len(_WORD.findall(text)) <= _WORDS_AN_ENTRY * len(initials)
        and sum(a <= b for a, b in pairwise(initials)) >= 0.7 * len(initials)
    )
