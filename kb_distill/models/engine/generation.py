"""Generates replies to many prompts at once, reading whatever they share only once."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any

import torch
from torch import Tensor

from kb_distill.core.errors import KBError
from kb_distill.models.engine.attention import KeyValueCache
from kb_distill.models.engine.prompt_lookup import share_guesses
from kb_distill.models.engine.tree import TokenTree
from kb_distill.models.hardware import is_out_of_memory
from kb_distill.models.language_model import LanguageModel
from kb_distill.text.prompting import Message

_READ_AT_ONCE = 256  # prompt tokens in one forward pass
_FREE_ROWS = 16  # a pass over this many tokens takes little longer than fetching the weights
_SAMPLE_FROM = 10  # tokens


@dataclass
class Reply:
    tokens: list[int] = field(default_factory=list)  # with the stop token, if it was reached
    log_probs: list[Tensor] = field(default_factory=list)  # (vocabulary,) for each token
    log_prob: float = 0.0  # of the whole, if they are kept
    finished: bool = False
    barred_probability: float = 0.0  # what the model gave the barred first token


@dataclass(frozen=True)
class Decoding:
    """Greedy at temperature 0, else sampled.

    No reply may start with the token `barred_first`; that distribution is renormalised without it.
    """

    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    barred_first: int | None = None
    keep_log_probs: bool = True
    least_log_prob: float = -math.inf  # a reply is given up below this, if they are kept
    watch: Callable[[Reply], bool] | None = None  # sees each token added; False gives the reply up


class Generator:
    """Keeps its last prompt cached, so use one for each kind of prompt that a model is given."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._cache = KeyValueCache()
        self._cached: list[int] = []
        self._examples: list[Message] = []
        self._most_prompts = 64

    def prompt(self, messages: Sequence[Message], reply_start: str = "") -> list[int]:
        """The tokens for `generate`. Any worked examples in them are made ready in the cache.

        Reading those takes several times as long as an answer, so it is done once on a machine.
        """
        tokenizer, examples = self.model.tokenizer, list(messages[:-1])
        if self.model.keep and len(examples) > 1 and examples != self._examples:
            one, other = (tokenizer.prompt([*examples, Message("user", text)]) for text in "a1")
            start = one[: _shared(one, other)]

            def read() -> dict[str, Tensor]:
                self.generate([start], 1)
                return self._cache.saved(len(start))

            digest = hashlib.sha256(json.dumps(start).encode()).hexdigest()[:16]
            self._cache.restore(self.model.keep(f"examples-{digest}", read))
            self._cached, self._examples = start, examples
        return tokenizer.prompt(messages, reply_start)

    def generate(
        self,
        prompts: Sequence[list[int]],
        max_tokens: int,
        expected: Sequence[list[int]] = (),
        **options: Any,
    ) -> list[Reply]:
        """One reply for each prompt. `options` are the fields of `Decoding`.

        A reply that turns out as `expected` takes a single forward pass.
        """
        decoding = Decoding(max_tokens, **options)
        window = self.model.network.window
        if (needed := max(map(len, prompts), default=0) + max_tokens) > window:
            raise KBError(
                f"A prompt and its reply need {needed} tokens, but the model takes only "
                f"{window}. Choose a model with a longer context."
            )
        replies: list[Reply] = []
        while len(replies) < len(prompts):
            batch = slice(len(replies), len(replies) + self._most_prompts)
            try:
                replies += self._generate(prompts[batch], decoding, expected[batch])
            except RuntimeError as error:
                if not is_out_of_memory(error) or len(prompts[batch]) == 1:
                    raise
                self._cache, self._most_prompts = KeyValueCache(), len(prompts[batch]) // 2
        return replies

    @torch.inference_mode()
    def _generate(
        self, prompts: Sequence[list[int]], decoding: Decoding, expected: Sequence[list[int]]
    ) -> list[Reply]:
        tree = TokenTree()
        ends = [tree.add(prompt)[-1] for prompt in prompts]
        # The first prompt fills the first slots, both now and in the call that left the cache.
        done = min(_shared(self._cached, prompts[0]), *ends)
        self._cached = []
        replies = [Reply() for _ in prompts]
        random = torch.Generator().manual_seed(decoding.seed)
        running, guesses = list(range(len(prompts))), expected or [[] for _ in prompts]
        while running:
            paths = [tree.extend(ends[i], guess) for i, guess in zip(running, guesses, strict=True)]
            logits = self._read(tree, done, {slot for path in paths for slot in path})
            done, going = len(tree), []
            for index, path in zip(running, paths, strict=True):
                reply = replies[index]
                for slot, following in zip(path, [*path[1:], None], strict=True):
                    token = _choose(reply, logits[slot], decoding, random)
                    reply.finished = token in self.model.tokenizer.stops
                    hopeless = reply.log_prob < decoding.least_log_prob
                    hopeless |= bool(decoding.watch and not decoding.watch(reply))
                    if reply.finished or hopeless or len(reply.tokens) == decoding.max_tokens:
                        break
                    if following is None or tree.tokens[following] != token:
                        ends[index] = tree.branch(token, slot)
                        going.append(index)
                        break
            running = going
            sequences = [prompts[index] + replies[index].tokens for index in running]
            guesses = share_guesses(sequences, _FREE_ROWS - len(running))
        self._cached = prompts[0]
        return replies

    def _read(self, tree: TokenTree, done: int, wanted: set[int]) -> dict[int, Tensor]:
        """Runs the slots from `done` on, and returns the logits of those wanted."""
        logits: dict[int, Tensor] = {}
        # Even passes, since a short last one would fetch all the weights for a few tokens.
        passes = round((len(tree) - done) / _READ_AT_ONCE) or 1
        for new in torch.arange(done, len(tree)).chunk(passes):
            start, end = int(new[0]), int(new[-1]) + 1
            slots = sorted(slot for slot in wanted if start <= slot < end) or [end - 1]
            self._cache.prepare(tree.mask(start, end))
            rows = self.model.network(
                torch.tensor(tree.tokens[start:end]),
                torch.tensor(tree.positions[start:end]),
                torch.tensor(slots) - start,
                self._cache,
            )
            logits.update(zip(slots, rows, strict=True))
        return logits


def _shared(one: list[int], other: list[int]) -> int:
    """The length of their common start."""
    return sum(takewhile(bool, map(eq, one, other)))


def _choose(reply: Reply, logits: Tensor, decoding: Decoding, random: torch.Generator) -> int:
    """Adds the next token to the reply."""
    if not reply.tokens and decoding.barred_first is not None:
        reply.barred_probability = float(logits.softmax(0)[decoding.barred_first])
        logits = logits.clone()  # equal prompts share a row
        logits[decoding.barred_first] = -torch.inf
    if decoding.temperature == 0:
        token = int(logits.argmax())
    else:
        top, tokens = logits.topk(_SAMPLE_FROM)
        odds = (top.cpu() / decoding.temperature).softmax(0)
        token = int(tokens[int(torch.multinomial(odds, 1, generator=random))])
    reply.tokens.append(token)
    if decoding.keep_log_probs:
        reply.log_probs.append(logits.log_softmax(0).cpu())
        reply.log_prob += float(reply.log_probs[-1][token])
    return token
