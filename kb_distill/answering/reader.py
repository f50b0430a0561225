"""Has one model propose answers from a passage.

Each passage is read on its own. A small model is easily misled by a second passage in its prompt,
and this way the passage behind an answer is known for certain.
"""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from kb_distill.answering.marking import Mark, features
from kb_distill.core.chunk import Chunk
from kb_distill.models.content_filter import Filtered
from kb_distill.models.engine.generation import Generator, Reply
from kb_distill.models.language_model import LanguageModel
from kb_distill.text.prompting import NO_ANSWER, Message
from kb_distill.text.sentences import sentence_spans

MAX_ANSWER_TOKENS = 96
_OPENINGS = 4  # first tokens that are followed to the end of their answers
_LEAST_LOG_PROB = math.log(0.04)  # of an opening, or of an earlier end, that is worth following
_RAMBLING = -12.0  # the log-probability at which an answer is given up; copying costs little


@dataclass(frozen=True)
class Proposal:
    answer: str
    log_prob: float  # given that the passage answers at all
    finished: bool = True


@dataclass(frozen=True)
class Proposals:
    answers: list[Proposal]  # at least one, unless the passage was only skimmed
    silent: float  # the probability that the passage does not answer
    marks: Sequence[Mark] = ()  # from a student that has a marker


class Reader(Protocol):
    """May be called from any thread."""

    def propose(self, question: str, chunk: Chunk) -> Proposals: ...

    def skim(self, question: str, chunk: Chunk) -> Proposals:
        """Without the answers, or the time to write them."""


@dataclass(frozen=True)
class SilentIfFiltered:
    """A passage that a content filter refuses counts as one that does not answer."""

    reader: Reader

    def propose(self, question: str, chunk: Chunk) -> Proposals:
        with suppress(Filtered):
            return self.reader.propose(question, chunk)
        return Proposals([Proposal("", 0.0, finished=False)], silent=1.0)

    def skim(self, question: str, chunk: Chunk) -> Proposals:
        with suppress(Filtered):
            return self.reader.skim(question, chunk)
        return Proposals([], silent=1.0)


class ModelReader:
    def __init__(
        self,
        model: LanguageModel,
        prompt: Callable[[Chunk, str], list[Message]],
        marker: Tensor | None = None,
    ) -> None:
        self._model, self._tokenizer, self._prompt = model, model.tokenizer, prompt
        self._marker, self._own = marker, threading.local()

    @property
    def _generator(self) -> Generator:
        """One for each thread, since it holds the passage that is being read."""
        if not hasattr(self._own, "generator"):
            self._own.generator = Generator(self._model)
        return self._own.generator

    def propose(self, question: str, chunk: Chunk) -> Proposals:
        """The likeliest openings, each continued greedily, and cut wherever it might have ended."""
        tokenizer = self._tokenizer
        prompt, first = self._first_token(question, chunk)
        row, marks = first.log_probs[0], self._marks(question, chunk, first)
        best = [t for t in row.topk(_OPENINGS + 2).indices.tolist() if t not in tokenizer.stops]
        openings = best[:1] + [t for t in best[1:_OPENINGS] if row[t] > _LEAST_LOG_PROB]
        replies = self._generator.generate(
            [[*prompt, t] for t in openings], MAX_ANSWER_TOKENS, least_log_prob=_RAMBLING
        )
        answers = []
        for opening, reply in zip(openings, replies, strict=True):
            tokens, log_prob = [opening], float(row[opening])
            for token, following in zip(reply.tokens, reply.log_probs, strict=True):
                stop = float(following[list(tokenizer.stops)].logsumexp(0))
                if token in tokenizer.stops or stop > _LEAST_LOG_PROB:
                    answers.append(Proposal(tokenizer.decode(tokens).strip(), log_prob + stop))
                tokens.append(token)
                log_prob += float(following[token])
            if not reply.finished:
                answers.append(Proposal(tokenizer.decode(tokens).strip(), log_prob, False))
        return Proposals(answers, first.barred_probability, marks)

    def skim(self, question: str, chunk: Chunk) -> Proposals:
        _, first = self._first_token(question, chunk)
        return Proposals([], first.barred_probability, self._marks(question, chunk, first))

    def features(self, question: str, chunk: Chunk) -> Tensor:
        """What a marker is fitted on."""
        return self._features(question, chunk, self._first_token(question, chunk)[1])

    def _marks(self, question: str, chunk: Chunk, first: Reply) -> list[Mark]:
        if self._marker is None or not (spans := sentence_spans(chunk.text)):
            return []
        odds = (self._features(question, chunk, first) @ self._marker).sigmoid().tolist()
        return [Mark(*span, probability) for span, probability in zip(spans, odds, strict=True)]

    def _features(self, question: str, chunk: Chunk, first: Reply) -> Tensor:
        """Of the passage whose first token was the last to be asked for."""
        ends = self._tokenizer.ends(self._prompt(chunk, question), chunk.text)
        attention, spans = self._generator.attention(), sentence_spans(chunk.text)
        return features(attention, ends, spans, first.barred_probability)

    def _first_token(self, question: str, chunk: Chunk) -> tuple[list[int], Reply]:
        prompt = self._generator.prompt(self._prompt(chunk, question))
        no_answer = self._tokenizer.encode(NO_ANSWER)[0]
        return prompt, self._generator.generate([prompt], 1, barred_first=no_answer)[0]
