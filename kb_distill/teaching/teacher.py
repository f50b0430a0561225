"""The teacher's work on chunks: questions for its sentences, and phrases asked for twice."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kb_distill.store import NewPair, StoredChunk
from kb_distill.store.pairs import ROUND
from kb_distill.teaching import checks
from kb_distill.teaching.backend import Spoken, TeacherBackend
from kb_distill.teaching.posing import choose_replies
from kb_distill.teaching.requests import Request, choose_requests
from kb_distill.text.prompting import Message, Prompts, draft_text, parse_draft

_MAX_DRAFT_TOKENS, _MAX_ENGLISH_DRAFT_TOKENS = 56, 40
_MAX_QUESTION_TOKENS = 28
_POSED_SHARE = 0.4  # of the requests, at most


@dataclass
class ChunkLabels:
    """What one chunk yielded."""

    requests: int = 0
    pairs: list[NewPair] = field(default_factory=list)
    drops: Counter[str] = field(default_factory=Counter)
    sample: str = ""


class Order(NamedTuple):
    chunk: StoredChunk
    requests: int
    seed: int


class _Work:
    """One chunk of a batch."""

    def __init__(self, order: Order) -> None:
        self.chunk, self.due = order.chunk, order.requests
        self.rng = random.Random(f"{order.seed} {order.chunk.digest}")
        self.labels = ChunkLabels()

    def questions(self) -> list[str]:
        return [pair.question for pair in self.labels.pairs]


@dataclass(frozen=True)
class _Draft:
    work: _Work
    kind: str
    question: str
    answer: str
    excerpt: str


_Asks = list[tuple[_Work, Request]]


class Teacher:
    def __init__(self, backend: TeacherBackend, prompts: Prompts) -> None:
        self.backend, self.prompts = backend, prompts

    def label(self, orders: Sequence[Order], asked: set[str]) -> list[ChunkLabels]:
        """Each step is one batch for all the chunks. `asked` has the stored questions' keys."""
        works = list(map(_Work, orders))
        for done in range(0, max((work.due for work in works), default=0), ROUND):
            posed: _Asks = []
            drafted: _Asks = []
            for work in (work for work in works if work.due > done):
                chunk, size = work.chunk, min(ROUND, work.due - done)
                # Further rounds are for the closed book, which learns only phrases.
                replies = [] if done else choose_replies(chunk, int(size * _POSED_SHARE), work.rng)
                requests = choose_requests(chunk, size - len(replies), work.rng)
                work.labels.requests += len(replies) + len(requests)
                posed += [(work, reply) for reply in replies]
                drafted += [(work, request) for request in requests]
            if posed:
                self._pose(posed, asked)
            if drafted and (drafts := self._draft(drafted, asked)):
                self._answer_again(drafts)
        return [work.labels for work in works]

    def _pose(self, asks: _Asks, asked: set[str]) -> None:
        prompts = [self.prompts.pose(work.chunk.section, r.excerpt, r.kind) for work, r in asks]
        starts = [request.opener for _, request in asks]
        written = self._write(asks, prompts, starts, _MAX_QUESTION_TOKENS)
        for (work, request), reply in zip(asks, written, strict=True):
            question, labels = reply.text.strip(), work.labels
            if not reply.finished:
                labels.drops[checks.MALFORMED] += 1
            elif reason := (
                checks.check_posed(question, request.excerpt, work.chunk)
                or checks.check_new(question, work.questions(), asked)
            ):
                labels.drops[reason] += 1
            else:
                labels.pairs.append(NewPair(request.kind, question, request.excerpt))

    def _draft(self, asks: _Asks, asked: set[str]) -> list[_Draft]:
        prompts = [
            self.prompts.ask(work.chunk.section, r.excerpt, r.kind, r.word, r.language)
            for work, r in asks
        ]
        starts = [draft_text(request.opener) for _, request in asks]
        is_english = all(request.language == "en" for _, request in asks)
        most = _MAX_ENGLISH_DRAFT_TOKENS if is_english else _MAX_DRAFT_TOKENS
        drafts: list[_Draft] = []
        written = self._write(asks, prompts, starts, most)
        for (work, request), reply in zip(asks, written, strict=True):
            labels = work.labels
            labels.sample = labels.sample or reply.text
            if not reply.finished or (parsed := parse_draft(reply.text)) is None:
                labels.drops[checks.MALFORMED] += 1
                continue
            question, answer = parsed
            earlier = work.questions() + [d.question for d in drafts if d.work is work]
            if reason := (
                checks.check_draft(question, answer, work.chunk)
                or checks.check_new(question, earlier, asked)
            ):
                labels.drops[reason] += 1
            else:
                kind = "yesno" if request.kind in ("yes", "no") else request.kind
                drafts.append(_Draft(work, kind, question, answer, request.excerpt))
        return drafts

    def _write(
        self, asks: _Asks, prompts: list[list[Message]], starts: list[str], most: int
    ) -> list[Spoken]:
        seed = asks[0][0].rng.getrandbits(32)
        return self.backend.write(prompts, starts, most, temperature=0.6, seed=seed)

    def _answer_again(self, drafts: list[_Draft]) -> None:
        """The second answer is the one kept, since the soft targets are for its tokens."""
        conversations = [self.prompts.answer(draft.work.chunk, draft.question) for draft in drafts]
        replies = self.backend.answer(conversations, [draft.answer for draft in drafts])
        for draft, reply in zip(drafts, replies, strict=True):
            labels = draft.work.labels
            if not reply.finished:
                labels.drops[checks.DISAGREE] += 1
            elif reason := checks.check_second_answer(
                draft.question, draft.answer, reply.text, draft.excerpt, draft.work.chunk
            ):
                labels.drops[reason] += 1
            else:
                pair = NewPair(draft.kind, draft.question, reply.text, reply.soft_targets)
                labels.pairs.append(pair)
