"""Chooses what the teacher is asked to write about a chunk.

Left to itself a small teacher writes "What is ...?" about the first sentence, with a long answer.
So each request names one excerpt, and a question word that suits it: "When" for a
sentence with a year, "Why" for one that gives a reason. A poor choice costs one draft.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kb_distill.core.chunk import Chunk
from kb_distill.teaching.cues import CUES, OTHER_CUES
from kb_distill.text.prompting import chunk_language
from kb_distill.text.question_words import opener
from kb_distill.text.sentences import sentence_spans

_EXCERPT_CHARACTERS = {"en": (30, 600), "zh": (12, 240), "ja": (12, 240)}
_REFERS_BACK = re.compile(
    r"(It|Its|They|Their|He|His|She|Her|This|These|That|Those|Such)\b|[它他她这该其此]"
)


@dataclass(frozen=True)
class Request:
    kind: str  # fact, howto, why, yes or no; or one of `POSED`
    excerpt: str
    word: str  # the question word
    language: str

    @property
    def opener(self) -> str:
        """The question's first words. A Chinese one has its question word where the answer goes."""
        return self.word if self.language == "en" else opener(self.word, self.language)


def choose_requests(chunk: Chunk, count: int, rng: random.Random) -> list[Request]:
    """At most `count` varied requests; none for a chunk with no sentence worth a question."""
    language = chunk_language(chunk)
    lengths = _EXCERPT_CHARACTERS.get(language, _EXCERPT_CHARACTERS["en"])
    # Exponential waiting times give a weighted draw without replacement.
    drawn = [
        (rng.expovariate(cue.weight), Request(cue.kind, excerpt, rng.choice(cue.words), language))
        for excerpt in _excerpts(chunk.text, *lengths)
        for cue in CUES.get(language, OTHER_CUES)
        if re.search(cue.pattern, excerpt)
    ]
    return [request for _, request in sorted(drawn, key=lambda item: item[0])[:count]]


def _excerpts(text: str, shortest: int, longest: int) -> Iterator[str]:
    """Each sentence, together with the one before it if it cannot stand alone."""
    spans = sentence_spans(text)
    for index, (start, end) in enumerate(spans):
        if index:
            before, before_end = spans[index - 1]
            if _REFERS_BACK.match(text, start) or text[before_end - 1] in ":：":
                start = before
        if end - start >= shortest and text[end - 1] not in ":?：？":
            yield text[start:end][-longest:]
