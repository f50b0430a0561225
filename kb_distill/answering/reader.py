"""Has one model propose answers from a passage.

Each passage is read on its own. A small model is easily misled by a second passage in its prompt,
and this way the passage behind an answer is known for certain.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from kb_distill.core.chunk import Chunk
from kb_distill.models.engine.generation import Generator, Reply
from kb_distill.models.language_model import LanguageModel
from kb_distill.text.prompting import NO_ANSWER, Message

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
    answers: list[Proposal]  # at least one
    silent: float  # the probability that the passage does not answer


class Reader(Protocol):
    def propose(self, question: str, chunk: Chunk) -> Proposals:
        """May be called from any thread."""


class Student(Reader, Protocol):
    def silence(self, question: str, chunk: Chunk) -> float:
        """The proposals' `silent`, without the time to write them."""


class ModelReader:
    def __init__(self, model: LanguageModel, prompt: Callable[[Chunk, str], list[Message]]) -> None:
        self._model, self._tokenizer, self._prompt = model, model.tokenizer, prompt
        self._own = threading.local()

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
        row = first.log_probs[0]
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
        return Proposals(answers, first.barred_probability)

    def silence(self, question: str, chunk: Chunk) -> float:
        return self._first_token(question, chunk)[1].barred_probability

    def _first_token(self, question: str, chunk: Chunk) -> tuple[list[int], Reply]:
        prompt = self._generator.prompt(self._prompt(chunk, question))
        no_answer = self._tokenizer.encode(NO_ANSWER)[0]
        return prompt, self._generator.generate([prompt], 1, barred_first=no_answer)[0]
