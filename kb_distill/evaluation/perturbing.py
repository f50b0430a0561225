"""Changes to a question or a passage that should not change the answer."""

import random
import re
from collections.abc import Callable
from functools import cache

from faker.providers.person import en_GB, en_US

from kb_distill.privacy.names import Names

_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_TYPOS = 2
_GIVEN_NAMES = en_US.Provider.first_names
_SURNAMES = {*en_US.Provider.last_names, *en_GB.Provider.last_names}
_FULL_NAME = re.compile(r"\b(?=([A-Z][a-z]+) ([A-Z][a-z]+)\b)")


def with_typos(question: str, rng: random.Random) -> str:
    """Two neighbouring letters change places, in up to two words. First letters stay."""
    letters, found = list(question), list(_LONG_WORD.finditer(question))
    for word in rng.sample(found, min(_TYPOS, len(found))):
        places = [
            i for i in range(word.start() + 1, word.end() - 1) if letters[i] != letters[i + 1]
        ]
        if places:
            i = rng.choice(places)
            letters[i], letters[i + 1] = letters[i + 1], letters[i]
    return "".join(letters)


def in_lower_case(question: str) -> str:
    return question.lower().rstrip("?？")


def name_swap(passage: str, about: str) -> Callable[[str], str] | None:
    """Replaces one person of the passage in any text, by preference one named in `about`.

    English names are known from lists of common ones, which spares a download of the tagging model.
    """
    people = [n for n in _FULL_NAME.findall(passage) if n[0] in _GIVEN_NAMES and n[1] in _SURNAMES]
    chinese = re.sub("[\x00-\u024f]", " ", passage)
    people += [(chinese[slice(*find.span)],) for find in _names().find(chinese)]
    if not people:
        return None
    person = max(people, key=lambda parts: sum(part in about for part in parts))
    others = {part: _names().stand_in(part) for part in person}
    pattern = re.compile(f"(?<![A-Za-z])(?:{'|'.join(map(re.escape, person))})(?![A-Za-z])")
    return lambda text: pattern.sub(lambda match: others[match[0]], text)


@cache
def _names() -> Names:
    return Names(b"")
