"""A server as the teacher that reads or writes when the student is unsure."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

from kb_distill.answering.reader import MAX_ANSWER_TOKENS, Proposal, Proposals
from kb_distill.answering.writer import Listener
from kb_distill.core.chunk import Chunk
from kb_distill.models.server import Server, declines, with_request
from kb_distill.privacy.masking import Masker
from kb_distill.text.prompting import Prompts

_WRITTEN_TOKENS, _DECLINING_TOKENS = 400, 16
_OPENING = 30  # characters of a written reply, within which it declines if it does
_UNSTATED = math.log(0.9)  # stands in for an answer's log-probability where a server gives none


class RemoteReader:
    """Sends stand-ins for personal data, and puts the originals back into the answer."""

    def __init__(self, server: Server, prompts: Prompts, masker: Masker) -> None:
        self._server, self._prompts, self._masker = server, prompts, masker

    def propose(self, question: str, chunk: Chunk) -> Proposals:
        question, (masked,), restore = _masked(self._masker, question, [chunk])
        messages = self._prompts.answer(masked, question)
        reply = self._server.complete(messages, MAX_ANSWER_TOKENS, temperature=0, logprobs=True)
        if declined := declines(reply.text):  # a forced route still wants its best guess
            insisting = with_request(messages, "Give the passage's nearest words, even so.")
            reply = self._server.complete(insisting, MAX_ANSWER_TOKENS, temperature=0)
        log_probs = [dict(tops).get(token, 0.0) for token, tops in reply.spelling]
        log_prob = sum(log_probs) if log_probs else _UNSTATED
        proposal = Proposal(restore(reply.text), log_prob, reply.finished and not declined)
        return Proposals([proposal], silent=float(declined))

    def skim(self, question: str, chunk: Chunk) -> Proposals:
        question, (masked,), _ = _masked(self._masker, question, [chunk])
        messages = self._prompts.answer(masked, question)
        reply = self._server.complete(messages, _DECLINING_TOKENS, temperature=0)
        return Proposals([], silent=float(declines(reply.text)))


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
            return not declines(text[:_OPENING]) and listener(restore(text), False)

        messages = self._prompts.write(masked, question)
        reply = self._server.complete(messages, _WRITTEN_TOKENS, watch=watch, temperature=0)
        if declines(reply.text[:_OPENING]):
            return 1.0
        listener(restore(reply.text), reply.finished)
        return 0.0


def _masked(
    masker: Masker, question: str, chunks: Sequence[Chunk]
) -> tuple[str, list[Chunk], Callable[[str], str]]:
    """The question and chunks with stand-ins, and a function that puts the originals back."""
    source = masker.source(chunks)
    mask, originals = partial(masker.mask, source=source), masker.stand_ins(source)
    pattern = "|".join(map(re.escape, sorted(originals, key=len, reverse=True)))

    def restore(text: str) -> str:
        return re.sub(pattern, lambda found: originals[found[0]], text) if originals else text

    masked = [Chunk(mask(chunk.text), chunk.section and mask(chunk.section)) for chunk in chunks]
    return mask(question), masked, restore
