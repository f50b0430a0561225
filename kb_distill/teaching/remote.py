"""A server as the teacher that labels. A refusal by its content filter raises `Filtered`."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from kb_distill.answering.reader import MAX_ANSWER_TOKENS
from kb_distill.models import byte_targets
from kb_distill.models.completion import Completion
from kb_distill.models.connection import SECONDS
from kb_distill.models.server import Server, declines, with_request
from kb_distill.teaching.backend import Conversation, Spoken

_AT_ONCE = 8  # requests, at most
_ROUND_SECONDS = 0.4 * SECONDS  # rounding up can nearly double a round


class RemoteBackend:
    fingerprint = byte_targets.FINGERPRINT
    chunks_at_once = 1  # so that a refusal costs one

    def __init__(self, server: Server) -> None:
        self._server = server
        self._round = 2  # requests: the fewest that gain from a second slot

    def write(
        self,
        conversations: Sequence[Conversation],
        starts: Sequence[str],
        max_tokens: int,
        temperature: float,
        seed: int,
    ) -> list[Spoken]:
        def one(index: int) -> Completion:
            # The protocol cannot start a reply for the model, so it is asked to.
            messages, start = conversations[index], starts[index]
            asked = with_request(messages, f'Begin with "{start}".') if start else messages
            own_seed = (seed + index) % 2**31
            return self._server.complete(asked, max_tokens, temperature=temperature, seed=own_seed)

        return [Spoken(c.text, c.finished) for c in self._concurrently(one, len(conversations))]

    def answer(self, conversations: Sequence[Conversation], firsts: Sequence[str]) -> list[Spoken]:
        def one(index: int) -> Completion:
            messages = conversations[index]
            return self._server.complete(messages, MAX_ANSWER_TOKENS, temperature=0, logprobs=True)

        return [
            Spoken(c.text, c.finished and not declines(c.text), byte_targets.to_bytes(c.spelling))
            for c in self._concurrently(one, len(conversations))
        ]

    def spell(self, soft_targets: bytes) -> bytes:
        return soft_targets

    def _concurrently(self, request: Callable[[int], Completion], count: int) -> list[Completion]:
        """In rounds of as many as the server has lately finished in `_ROUND_SECONDS`.

        A server with one slot queues the others, and their time runs out while they wait.
        """
        replies: list[Completion] = []
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            while batch := range(count)[len(replies) :][: self._round]:
                started = monotonic()
                replies += pool.map(request, batch)
                seconds = max(monotonic() - started, 0.001)
                self._round = math.ceil(len(batch) * _ROUND_SECONDS / seconds)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return replies
