"""A starter's lessons, from public questions and from the teacher's pairs on public manuals.

A file is JSON Lines, gzipped or not: `title`, `passage`, and `questions`, each of which has a
`question` and its `answers`: none, if the passage does not answer it. A folder is a knowledge base.
"""

import random
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

import msgspec
from datasets import Dataset, disable_progress_bars
from datasets.exceptions import DatasetsError

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.core.settings import CHUNK_SIZES
from kb_distill.store import Pair, Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.text.matching import contains, is_grounded, is_yes_or_no, overlap
from kb_distill.text.sentences import sentence_spans
from kb_distill.text.squad import best_f1
from kb_distill.training.lessons import Lesson

_LONGEST_ANSWER = 15  # words; a longer one is no phrase
_HELD_OUT = 20  # one article in so many
_SILENT = 0.4  # the chance that a passage's first question is also put to one that does not answer


@dataclass(frozen=True)
class Question:
    question: str
    answers: list[str]

    @property
    def answer(self) -> str:
        """The one that is likest the others, since people cut a phrase in different places."""
        tidy = [answer.strip(" ,;") for answer in self.answers]
        return max(tidy, key=lambda one: sum(best_f1(one, [other]) for other in tidy), default="")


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


def read_passages(sources: Sequence[Path], seed: int) -> list[Passage]:
    """Shuffled, and from each source in turn, so that a small one counts from the start."""
    rng, read = random.Random(seed), []
    for source in sources:
        passages = _of_knowledge_base(source) if source.is_dir() else _of_file(source)
        usable = [p for p in passages if p.questions and len(p.passage) < CHUNK_SIZES.stop]
        read.append(rng.sample(usable, len(usable)))
    return list(filter(None, chain.from_iterable(zip_longest(*read))))


def lessons(passages: Sequence[Passage], seed: int) -> Iterator[Lesson]:
    """With as many of yes as of no, and some that have no answer."""
    rng, articles, lead = random.Random(seed), defaultdict(list), 0
    for passage in passages:
        articles[passage.title].append(passage.chunk)
    for passage in passages:
        for number, asked in enumerate(passage.questions):
            question, answer, chunk = asked.question, asked.answer, passage.chunk
            lesson = Lesson(
                chunk, Pair("fact" if is_phrase(answer, chunk) else "task", question, answer)
            )
            if not answer:
                yield replace(lesson, own=False)
            elif is_yes_or_no(answer):
                step = 1 if contains(answer, "yes") else -1
                if step * lead <= 0:
                    lead += step
                    yield lesson
            elif lesson.pair.is_phrase or lesson.evidence():
                yield lesson
                if not number and rng.random() < _SILENT:
                    others = articles[passage.title] if passage.title and rng.random() < 0.5 else []
                    if silent := _without(answer, question, chunk, others):
                        yield replace(lesson, chunk=silent, own=False)


def is_phrase(answer: str, chunk: Chunk) -> bool:
    """Any other answer teaches only that the passage answers, and with which sentences."""
    sentences = (chunk.text[start:end] for start, end in sentence_spans(chunk.text))
    short = 0 < len(answer.split()) <= _LONGEST_ANSWER and answer not in sentences
    return short and is_grounded(answer, chunk)


def _without(answer: str, question: str, own: Chunk, others: Sequence[Chunk]) -> Chunk | None:
    """The article's likest paragraph that lacks the answer, or else its own with that cut out."""
    if lacking := [other for other in others if overlap(other.text, answer) <= 0.5]:
        return max(lacking, key=lambda other: overlap(other.text, question))
    sentences = (own.text[start:end] for start, end in sentence_spans(own.text))
    rest = " ".join(sentence for sentence in sentences if overlap(sentence, answer) <= 0.5)
    return replace(own, text=rest) if rest and overlap(rest, answer) <= 0.5 else None


def _of_knowledge_base(folder: Path) -> list[Passage]:
    with closing(Store(folder)) as store:
        corpus, asked = MaskedCorpus(store), defaultdict(list)
        pairs = {pair.id: pair for pair in corpus.pairs()}
        for pair in pairs.values():
            asked[corpus.chunk(pair.chunk)].append(Question(pair.question, [pair.answer]))
        for number, (chunk, silent) in corpus.look_alikes().items():
            if number in pairs and (silent or 0) >= 0.5:
                asked[corpus.chunk(chunk)].append(Question(pairs[number].question, []))
    if not asked:
        raise KBError(f"{folder} has no pairs. Run `kb-distill ingest --kb {folder}` first.")
    return [Passage(chunk.text, questions, chunk.section) for chunk, questions in asked.items()]


def _of_file(file: Path) -> list[Passage]:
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
