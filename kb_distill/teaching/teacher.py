"""The teacher's work on one chunk: questions for its sentences, and phrases asked for twice."""

import random
from collections import Counter
from dataclasses import dataclass, field

from kb_distill.store import NewPair, StoredChunk
from kb_distill.store.pairs import ROUND
from kb_distill.teaching import checks
from kb_distill.teaching.backend import Spoken, TeacherBackend
from kb_distill.teaching.posing import choose_replies
from kb_distill.teaching.requests import Request, choose_requests
from kb_distill.text.prompting import Prompts, chunk_language, draft_text, parse_draft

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


@dataclass(frozen=True)
class _Draft:
    kind: str
    question: str
    answer: str
    excerpt: str


class Teacher:
    def __init__(self, backend: TeacherBackend, prompts: Prompts) -> None:
        self.backend, self.prompts = backend, prompts

    def label(self, chunk: StoredChunk, count: int, asked: set[str], seed: int) -> ChunkLabels:
        """Up to `count` pairs. `asked` has the keys of the questions that are already stored."""
        rng = random.Random(f"{seed} {chunk.digest}")
        labels = ChunkLabels()
        for done in range(0, count, ROUND):
            size = min(ROUND, count - done)
            # Further rounds are for the closed book, which learns only phrases.
            replies = [] if done else choose_replies(chunk, int(size * _POSED_SHARE), rng)
            requests = choose_requests(chunk, size - len(replies), rng)
            labels.requests += len(replies) + len(requests)
            if replies:
                self._pose(chunk, replies, asked, rng.getrandbits(32), labels)
            if requests and (
                drafts := self._draft(chunk, requests, asked, rng.getrandbits(32), labels)
            ):
                self._answer_again(chunk, drafts, labels)
        return labels

    def _pose(
        self,
        chunk: StoredChunk,
        requests: list[Request],
        asked: set[str],
        seed: int,
        labels: ChunkLabels,
    ) -> None:
        asks = [self.prompts.pose(chunk.section, r.excerpt, r.kind) for r in requests]
        starts = [request.opener for request in requests]
        written = self.backend.write(asks, starts, _MAX_QUESTION_TOKENS, temperature=0.6, seed=seed)
        for request, reply in zip(requests, written, strict=True):
            question, earlier = reply.text.strip(), [pair.question for pair in labels.pairs]
            if not reply.finished:
                labels.drops[checks.MALFORMED] += 1
            elif reason := (
                checks.check_posed(question, request.excerpt, chunk)
                or checks.check_new(question, earlier, asked)
            ):
                labels.drops[reason] += 1
            else:
                labels.pairs.append(NewPair(request.kind, question, request.excerpt))

    def _draft(
        self,
        chunk: StoredChunk,
        requests: list[Request],
        asked: set[str],
        seed: int,
        labels: ChunkLabels,
    ) -> list[_Draft]:
        drafts: list[_Draft] = []
        for request, reply in zip(requests, self._write(chunk, requests, seed), strict=True):
            labels.sample = labels.sample or reply.text
            if not reply.finished or (parsed := parse_draft(reply.text)) is None:
                labels.drops[checks.MALFORMED] += 1
                continue
            question, answer = parsed
            earlier = [pair.question for pair in labels.pairs] + [d.question for d in drafts]
            if reason := (
                checks.check_draft(question, answer, chunk)
                or checks.check_new(question, earlier, asked)
            ):
                labels.drops[reason] += 1
            else:
                kind = "yesno" if request.kind in ("yes", "no") else request.kind
                drafts.append(_Draft(kind, question, answer, request.excerpt))
        return drafts

    def _write(self, chunk: StoredChunk, requests: list[Request], seed: int) -> list[Spoken]:
        starts = [draft_text(request.opener) for request in requests]
        asks = [
            self.prompts.ask(chunk.section, r.excerpt, r.kind, r.word, r.language) for r in requests
        ]
        most = _MAX_ENGLISH_DRAFT_TOKENS if chunk_language(chunk) == "en" else _MAX_DRAFT_TOKENS
        return self.backend.write(asks, starts, most, temperature=0.6, seed=seed)

    def _answer_again(self, chunk: StoredChunk, drafts: list[_Draft], labels: ChunkLabels) -> None:
        """The second answer is the one kept, since the soft targets are for its tokens."""
        conversations = [self.prompts.answer(chunk, draft.question) for draft in drafts]
        replies = self.backend.answer(conversations, [draft.answer for draft in drafts])
        for draft, reply in zip(drafts, replies, strict=True):
            if not reply.finished:
                labels.drops[checks.DISAGREE] += 1
            elif reason := checks.check_second_answer(
                draft.question, draft.answer, reply.text, draft.excerpt, chunk
            ):
                labels.drops[reason] += 1
            else:
                pair = NewPair(draft.kind, draft.question, reply.text, reply.soft_targets)
                labels.pairs.append(pair)
