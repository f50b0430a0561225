"""What labelling asks of a teacher, and how a model on this machine does it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch

from kb_distill.models import byte_targets
from kb_distill.models.engine.generation import Generator
from kb_distill.models.hardware import batching
from kb_distill.models.language_model import LanguageModel
from kb_distill.models.soft_targets import SoftTargets
from kb_distill.text.prompting import NO_ANSWER, Message

Conversation = Sequence[Message]
_ANSWER_SLACK = 6  # tokens


@dataclass(frozen=True)
class Spoken:
    text: str
    finished: bool  # false if it was cut off, or if the passage does not answer
    soft_targets: bytes = b""


class TeacherBackend(Protocol):
    fingerprint: str  # says how its soft targets are to be read
    chunks_at_once: int

    def write(
        self,
        conversations: Sequence[Conversation],
        starts: Sequence[str],
        max_tokens: int,
        temperature: float,
        seed: int,
    ) -> list[Spoken]:
        """Sampled replies, each beginning with its start."""

    def answer(self, conversations: Sequence[Conversation], firsts: Sequence[str]) -> list[Spoken]:
        """Greedy replies with soft targets. `firsts` are the likely ones, which it is not shown."""

    def spell(self, soft_targets: bytes) -> bytes:
        """Its soft targets as `byte_targets`, which need no tokenizer to be read."""


class LocalBackend:
    def __init__(self, model: LanguageModel) -> None:
        self.fingerprint = model.tokenizer.fingerprint
        self.chunks_at_once = batching(model.device).chunks
        self._tokenizer = model.tokenizer
        self._answering = Generator(model)
        # By system prompt, so that each keeps its examples cached.
        self._writing: defaultdict[Message, Generator] = defaultdict(partial(Generator, model))

    def write(
        self,
        conversations: Sequence[Conversation],
        starts: Sequence[str],
        max_tokens: int,
        temperature: float,
        seed: int,
    ) -> list[Spoken]:
        writing = self._writing[conversations[0][0]]
        prompts = list(map(writing.prompt, conversations, starts, strict=True))
        replies = writing.generate(
            prompts, max_tokens, temperature=temperature, seed=seed, keep_log_probs=False
        )
        return [
            Spoken(start + self._tokenizer.decode(reply.tokens), reply.finished)
            for start, reply in zip(starts, replies, strict=True)
        ]

    def answer(self, conversations: Sequence[Conversation], firsts: Sequence[str]) -> list[Spoken]:
        expected = list(map(self._tokenizer.encode, firsts))
        replies = self._answering.generate(
            list(map(self._answering.prompt, conversations)),
            # An answer much longer than every first answer could agree with none of them.
            max(map(len, expected)) + _ANSWER_SLACK,
            expected,
            barred_first=self._tokenizer.encode(NO_ANSWER)[0],
        )
        return [
            Spoken(
                self._tokenizer.decode(reply.tokens).strip(),
                reply.finished and reply.barred_probability <= 0.5,
                SoftTargets.of(reply.tokens, torch.stack(reply.log_probs)).to_bytes(),
            )
            for reply in replies
        ]

    def spell(self, soft_targets: bytes) -> bytes:
        soft = SoftTargets.from_bytes(soft_targets)
        return byte_targets.to_bytes(soft.spelt(self._tokenizer.spellings, temperature=1.0))
