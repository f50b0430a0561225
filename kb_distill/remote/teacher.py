"""A server in the teacher's roles: labelling, and reading or writing when the student is unsure."""

import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from kb_distill.answering.reader import MAX_ANSWER_TOKENS, Proposal, Proposals
from kb_distill.answering.writer import Listener
from kb_distill.documents.chunk import Chunk
from kb_distill.errors import KBError
from kb_distill.privacy.masking import Masker
from kb_distill.prompting import NO_ANSWER, Message, Prompts
from kb_distill.remote.client import Completion, Server
from kb_distill.teaching import spelling
from kb_distill.teaching.speaker import Conversation, Spoken

_AT_ONCE = 8  # requests
_EXTRA_WORDS = 60
_WRITTEN_TOKENS = 400
_OPENING = 30  # characters of a written reply, within which it declines if it does
_UNSTATED = math.log(0.9)  # stands in for an answer's log-probability where a server gives none


def check_server(server: Server) -> None:
    """A wrong address, key or model fails here, in seconds."""
    server.complete([Message("user", "Reply with the word yes.")], 8, retries=1)


def check_context(server: Server, longest: Conversation) -> None:
    """Ollama cuts a long prompt and still answers, but then its count of tokens stops growing."""
    longer = _with_request(longest, " ".join(["again"] * _EXTRA_WORDS))
    before, after = (server.complete(messages, 8).prompt_tokens for messages in (longest, longer))
    words = sum(len(message.content.split()) for message in longest)
    if before and after and (before < words or after - before < _EXTRA_WORDS / 2):
        raise KBError(
            f"{server.url} cuts prompts short: it read only {after} tokens of a longer one. "
            "Give it a context of 4096 or more (for Ollama, set OLLAMA_CONTEXT_LENGTH)."
        )


class RemoteSpeaker:
    fingerprint = spelling.FINGERPRINT

    def __init__(self, server: Server) -> None:
        self._server = server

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
            asked = _with_request(messages, f'Begin with "{start}".') if start else messages
            own_seed = (seed + index) % 2**31
            return self._server.complete(asked, max_tokens, temperature=temperature, seed=own_seed)

        return [Spoken(c.text, c.finished) for c in _concurrently(one, len(conversations))]

    def answer(self, conversations: Sequence[Conversation], firsts: Sequence[str]) -> list[Spoken]:
        def one(index: int) -> Completion:
            messages = conversations[index]
            return self._server.complete(messages, MAX_ANSWER_TOKENS, temperature=0, logprobs=True)

        return [
            Spoken(c.text, c.finished and not _declines(c.text), spelling.to_bytes(c.spelling))
            for c in _concurrently(one, len(conversations))
        ]

    def spell(self, soft_targets: bytes) -> bytes:
        return soft_targets


class RemoteReader:
    """Sends stand-ins for personal data, and puts the originals back into the answer."""

    def __init__(self, server: Server, prompts: Prompts, masker: Masker) -> None:
        self._server, self._prompts, self._masker = server, prompts, masker

    def propose(self, question: str, chunk: Chunk) -> Proposals:
        question, (masked,), restore = _masked(self._masker, question, [chunk])
        messages = self._prompts.answer(masked, question)
        reply = self._server.complete(messages, MAX_ANSWER_TOKENS, temperature=0, logprobs=True)
        if declined := _declines(reply.text):  # a forced route still wants its best guess
            insisting = _with_request(messages, "Give the passage's nearest words, even so.")
            reply = self._server.complete(insisting, MAX_ANSWER_TOKENS, temperature=0)
        log_probs = [dict(tops).get(token, 0.0) for token, tops in reply.spelling]
        log_prob = sum(log_probs) if log_probs else _UNSTATED
        proposal = Proposal(restore(reply.text), log_prob, reply.finished and not declined)
        return Proposals([proposal], silent=float(declined))


class RemoteWriter:
    """Masks as `RemoteReader` does."""

    words = 600

    def __init__(self, server: Server, prompts: Prompts, masker: Masker) -> None:
        self._server, self._prompts, self._masker = server, prompts, masker

    def write(
        self, question: str, passages: Sequence[Chunk], most_doubt: float, listener: Listener
    ) -> float:
        question, masked, restore = _masked(self._masker, question, passages)

        def watch(text: str) -> bool:
            return not _declines(text[:_OPENING]) and listener(restore(text), False)

        messages = self._prompts.write(masked, question)
        reply = self._server.complete(messages, _WRITTEN_TOKENS, watch=watch, temperature=0)
        if _declines(reply.text[:_OPENING]):
            return 1.0
        listener(restore(reply.text), reply.finished)
        return 0.0


def _masked(
    masker: Masker, question: str, chunks: Sequence[Chunk]
) -> tuple[str, list[Chunk], Callable[[str], str]]:
    """The question and chunks with stand-ins, and a function that puts the originals back."""
    source = "\n".join(f"{chunk.section or ''}\n{chunk.text}" for chunk in chunks)
    mask, originals = partial(masker.mask, source=source), masker.stand_ins(source)
    pattern = "|".join(map(re.escape, sorted(originals, key=len, reverse=True)))

    def restore(text: str) -> str:
        return re.sub(pattern, lambda found: originals[found[0]], text) if originals else text

    masked = [Chunk(mask(chunk.text), chunk.section and mask(chunk.section)) for chunk in chunks]
    return mask(question), masked, restore


def _declines(text: str) -> bool:
    return NO_ANSWER.strip("[]") in text.lower()


def _with_request(messages: Conversation, request: str) -> list[Message]:
    return [*messages[:-1], replace(messages[-1], content=f"{messages[-1].content}\n{request}")]


def _concurrently(request: Callable[[int], Completion], count: int) -> list[Completion]:
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return list(pool.map(request, range(count)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
