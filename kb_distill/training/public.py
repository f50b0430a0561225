"""A starter's examples, from public questions that people wrote and answered.

A file is JSON Lines, gzipped or not: `title`, `passage`, and `questions`, each of which has a
`question` and its `answers`.
"""

import random
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from datasets import Dataset, disable_progress_bars
from datasets.exceptions import DatasetsError

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.core.settings import CHUNK_SIZES
from kb_distill.text.matching import contains, is_grounded, is_yes_or_no, overlap
from kb_distill.text.prompting import NO_ANSWER
from kb_distill.text.sentences import sentence_spans

_LONGEST_ANSWER = 15  # words; a longer one is no phrase
_HELD_OUT = 20  # one article in so many
_SILENT = 0.4  # the chance that a passage's first question is also put to one that does not answer


@dataclass(frozen=True)
class Question:
    question: str
    answers: list[str]


@dataclass(frozen=True)
class Passage:
    passage: str
    questions: list[Question]
    title: str | None = None

    @property
    def chunk(self) -> Chunk:
        return Chunk(self.passage, self.title)

    @property
    def held_out(self) -> bool:
        return zlib.crc32((self.title or self.passage).encode()) % _HELD_OUT == 0


def read_passages(files: Sequence[Path], seed: int) -> list[Passage]:
    """Shuffled, each with the questions that a phrase of it, or yes or no, answers."""
    passages = []
    for passage in (passage for file in files for passage in _read(file)):
        usable = [q for q in passage.questions if q.answers and _fits(q.answers[0], passage.chunk)]
        if usable and len(passage.passage) < CHUNK_SIZES.stop:
            passages.append(replace(passage, questions=usable))
    random.Random(seed).shuffle(passages)
    return passages


def lessons(passages: Sequence[Passage], seed: int) -> Iterator[tuple[Chunk, str, str]]:
    """(passage, question, reply), with as many of yes as of no, and some that have no answer."""
    rng, articles, lead = random.Random(seed), defaultdict(list), 0
    for passage in passages:
        articles[passage.title].append(passage.chunk)
    for passage in passages:
        for number, asked in enumerate(passage.questions):
            question, answer = asked.question, asked.answers[0]
            if is_yes_or_no(answer):
                step = 1 if contains(answer, "yes") else -1
                if step * lead <= 0:
                    lead += step
                    yield passage.chunk, question, answer
                continue
            yield passage.chunk, question, answer
            if not number and rng.random() < _SILENT:
                others = articles[passage.title] if passage.title and rng.random() < 0.5 else []
                if silent := _without(answer, question, passage.chunk, others):
                    yield silent, question, NO_ANSWER


def _without(answer: str, question: str, own: Chunk, others: Sequence[Chunk]) -> Chunk | None:
    """The article's likest paragraph that lacks the answer, or else its own with that cut out."""
    if lacking := [other for other in others if overlap(other.text, answer) <= 0.5]:
        return max(lacking, key=lambda other: overlap(other.text, question))
    sentences = (own.text[start:end] for start, end in sentence_spans(own.text))
    rest = " ".join(sentence for sentence in sentences if overlap(sentence, answer) <= 0.5)
    return replace(own, text=rest) if rest and overlap(rest, answer) <= 0.5 else None


def _fits(answer: str, chunk: Chunk) -> bool:
    return len(answer.split()) <= _LONGEST_ANSWER and is_grounded(answer, chunk)


def _read(file: Path) -> list[Passage]:
    disable_progress_bars()
    try:
        with tempfile.TemporaryDirectory() as cache:
            rows = Dataset.from_json(str(file), cache_dir=cache, keep_in_memory=True).to_list()
        return msgspec.convert(rows, list[Passage])
    except (OSError, ValueError, StopIteration, DatasetsError, msgspec.ValidationError) as error:
        raise KBError(
            f"Cannot read {file}: {error.__cause__ or error}. Each line needs a passage and its "
            "questions, each with a question and its answers."
        ) from error
