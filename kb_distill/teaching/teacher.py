"""The teacher's two passes over one chunk: write pairs, then answer each question again."""

import random
from collections import Counter
from dataclasses import dataclass, field

import torch

from kb_distill.models.generation import Generator
from kb_distill.models.language_model import LanguageModel
from kb_distill.prompting import NO_ANSWER, Prompts, chunk_language, draft_text, parse_draft
from kb_distill.store import NewPair, StoredChunk
from kb_distill.teaching import checks
from kb_distill.teaching.requests import Request, choose_requests
from kb_distill.teaching.soft_targets import SoftTargets

_MAX_DRAFT_TOKENS = {"en": 40, "zh": 56}
_ANSWER_SLACK = 6  # tokens


@dataclass
class Lesson:
    """What one chunk yielded."""

    requests: int = 0
    pairs: list[NewPair] = field(default_factory=list)
    drops: Counter[str] = field(default_factory=Counter)
    sample: str = ""


@dataclass(frozen=True)
class _Draft:
    kind: str
    question: str
    answer: str


class Teacher:
    def __init__(self, model: LanguageModel, prompts: Prompts) -> None:
        self.tokenizer = model.tokenizer
        self.prompts = prompts
        self._asking = Generator(model)
        self._answering = Generator(model)

    def label(self, chunk: StoredChunk, count: int, asked: set[str], seed: int) -> Lesson:
        """Up to `count` pairs. `asked` has the keys of the questions that are already stored."""
        rng = random.Random(f"{seed} {chunk.digest}")
        requests = choose_requests(chunk, count, rng)
        lesson = Lesson(len(requests))
        texts = self._write(chunk, requests, rng.getrandbits(32))
        drafts: list[_Draft] = []
        for request, (text, finished) in zip(requests, texts, strict=True):
            lesson.sample = lesson.sample or text
            if not finished or (parsed := parse_draft(text)) is None:
                lesson.drops[checks.MALFORMED] += 1
                continue
            question, answer = parsed
            earlier = [draft.question for draft in drafts]
            if reason := (
                checks.check_draft(question, answer, chunk)
                or checks.check_new(question, earlier, asked)
            ):
                lesson.drops[reason] += 1
            else:
                kind = "yesno" if request.kind in ("yes", "no") else request.kind
                drafts.append(_Draft(kind, question, answer))
        if drafts:
            self._answer_again(chunk, drafts, lesson)
        return lesson

    def _write(
        self, chunk: StoredChunk, requests: list[Request], seed: int
    ) -> list[tuple[str, bool]]:
        """Each reply, and whether it came to its end."""
        starts = [draft_text(request.opener) for request in requests]
        asks = [
            self.prompts.ask(chunk.section, r.excerpt, r.kind, r.word, r.language) for r in requests
        ]
        prompts = list(map(self.tokenizer.prompt, asks, starts))
        most = _MAX_DRAFT_TOKENS[chunk_language(chunk)]
        replies = self._asking.generate(
            prompts, most, temperature=0.6, seed=seed, keep_log_probs=False
        )
        return [
            (start + self.tokenizer.decode(reply.tokens), reply.finished)
            for start, reply in zip(starts, replies, strict=True)
        ]

    def _answer_again(self, chunk: StoredChunk, drafts: list[_Draft], lesson: Lesson) -> None:
        """The second answer is the one kept, since the soft targets are for its tokens."""
        prompts = [self.tokenizer.prompt(self.prompts.answer(chunk, d.question)) for d in drafts]
        # An answer much longer than every first answer could agree with none of them.
        firsts = [self.tokenizer.encode(draft.answer) for draft in drafts]
        replies = self._answering.generate(
            prompts,
            max(map(len, firsts)) + _ANSWER_SLACK,
            expected=firsts,
            barred_first=self.tokenizer.encode(NO_ANSWER)[0],
        )
        for draft, reply in zip(drafts, replies, strict=True):
            answer = self.tokenizer.decode(reply.tokens).strip()
            if not reply.finished or reply.barred_probability > 0.5:
                lesson.drops[checks.DISAGREE] += 1
            elif reason := checks.check_second_answer(draft.answer, answer, chunk):
                lesson.drops[reason] += 1
            else:
                soft = SoftTargets.of(reply.tokens, torch.stack(reply.log_probs))
                lesson.pairs.append(NewPair(draft.kind, draft.question, answer, soft.to_bytes()))
