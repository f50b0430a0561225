"""Chooses a reply first, so that the teacher has only to write the question.

The reply is the book's own sentences or steps, so the pair is right by construction and needs no
second answer. These are the questions that get an extract; the patterns are for English.
"""

import random
import re
from collections.abc import Iterator

from kb_distill.core.chunk import Chunk
from kb_distill.teaching.cues import POSED_CUES
from kb_distill.teaching.requests import Request
from kb_distill.text.prompting import chunk_language
from kb_distill.text.units import units_of

_SHORTEST, _LONGEST = 60, 600  # characters


def choose_replies(chunk: Chunk, count: int, rng: random.Random) -> list[Request]:
    """At most `count`, and one for each excerpt."""
    if chunk_language(chunk) != "en":
        return []
    drawn = [
        min(
            (rng.expovariate(cue.weight), cue.kind, rng.choice(cue.words), excerpt)
            for cue in POSED_CUES
            if re.search(cue.pattern, excerpt)
        )
        for excerpt in dict.fromkeys(_excerpts(chunk))
    ]
    return [Request(kind, text, word, "en") for _, kind, word, text in sorted(drawn)[:count]]


def _excerpts(chunk: Chunk) -> Iterator[str]:
    """Each unit with what it cannot be read without. A list's items come with their lead-in."""
    for unit in units_of([chunk]):
        whole = [unit, *filter(None, [unit.antecedent]), *unit.introduces, *unit.steps]
        spans = [span for part in whole for span in part.spans]
        text = chunk.text[min(s.start for s in spans) : max(s.end for s in spans)].strip()
        stands = not unit.lead and unit.kind != "code" and text[-1] not in ":?"
        if stands and _SHORTEST <= len(text) <= _LONGEST:
            yield text
