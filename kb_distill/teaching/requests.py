"""Chooses what the teacher is asked to write about a chunk.

Left to itself a small teacher writes "What is ...?" about the first sentence, with a long answer.
So each request names one excerpt, and starts the question with words that suit it: "When" for a
sentence with a year, "Why" for one that gives a reason. A poor choice costs one draft.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kb_distill.documents.chunk import Chunk
from kb_distill.documents.sentences import sentence_spans

_MIN_EXCERPT, _MAX_EXCERPT = 30, 600  # characters
_REFERS_BACK = re.compile(r"(It|Its|They|Their|He|His|She|Her|This|These|That|Those|Such)\b")
_YEAR = r"(?:1\d|20)\d\ds?\b"
_COMMAND = r"`[^`]+`|:\s*\n\s*[a-z$#]|\s--?[a-z]"


@dataclass(frozen=True)
class _Cue:
    pattern: str
    kind: str
    openers: tuple[str, ...]
    weight: float  # how soon it is used, when a chunk offers more than there is time for


_CUES = (
    _Cue(r"", "fact", ("What",), 2.5),
    _Cue(r"", "fact", ("Which", "What type of", "What is the name of", "What kind of"), 1.5),
    _Cue(rf"\b{_YEAR}|\bcentury\b|\b\d\d:\d\d\b", "fact", ("When", "In what year"), 3),
    _Cue(
        rf"(?<![\w./:-])(?!{_YEAR})\d[\d,]* [a-z]"
        r"|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty)\b",
        "fact",
        ("How many",),
        3,
    ),
    _Cue(r"\d ?(?:%|percent)|[$£€]\d", "fact", ("How much",), 3),
    _Cue(r"\w (?:minute|hour|day|week|month|year)s\b", "fact", ("How long",), 2),
    _Cue(
        r"\b(?:[Hh]e|[Ss]he|his|her|who)\b|\bby [A-Z]|\b[A-Z][a-z]+ [A-Z][a-z]+ [a-z]+ed\b",
        "fact",
        ("Who",),
        3,
    ),
    _Cue(r"\b(?:in|at|near|from) (?:the )?[A-Z]|\s/\w+/", "fact", ("Where",), 1),
    _Cue(r"\b(?:called|known as|named|termed)\b", "fact", ("What is the term for",), 2),
    _Cue(_COMMAND, "howto", ("Which command", "What command"), 3),
    _Cue(
        rf"{_COMMAND}|^To \w+|\b(?:run|type|use|you (?:can|should|must|need))\b",
        "howto",
        ("How do I", "How can I"),
        5,
    ),
    _Cue(
        r"(?i)\b(?:because|since(?! \d)|due to|so that|in order to|to (?:avoid|prevent|ensure))\b",
        "why",
        ("Why",),
        5,
    ),
    _Cue(r"\b(?:is|are|can|has|have)\b", "yes", ("Is", "Does", "Can"), 0.4),
    _Cue(r"\b(?:was|were|had)\b", "yes", ("Was", "Did"), 0.3),
    _Cue(r"\b(?:not|no|never|only|cannot|neither)\b|n['’]t\b", "no", ("Is", "Does", "Can"), 2),
)


@dataclass(frozen=True)
class Request:
    kind: str  # fact, howto, why, yes or no
    excerpt: str
    opener: str  # the question's first words


def choose_requests(chunk: Chunk, count: int, rng: random.Random) -> list[Request]:
    """At most `count` varied requests; none for a chunk with no sentence worth a question."""
    # Exponential waiting times give a weighted draw without replacement.
    drawn = [
        (rng.expovariate(cue.weight), Request(cue.kind, excerpt, rng.choice(cue.openers)))
        for excerpt in _excerpts(chunk.text)
        for cue in _CUES
        if re.search(cue.pattern, excerpt)
    ]
    return [request for _, request in sorted(drawn, key=lambda item: item[0])[:count]]


def _excerpts(text: str) -> Iterator[str]:
    """Each sentence, together with the one before it if it cannot stand alone."""
    spans = sentence_spans(text)
    for index, (start, end) in enumerate(spans):
        if index:
            before, before_end = spans[index - 1]
            if _REFERS_BACK.match(text, start) or text[before_end - 1] == ":":
                start = before
        if end - start >= _MIN_EXCERPT and text[end - 1] not in ":?":
            yield text[start:end][-_MAX_EXCERPT:]
