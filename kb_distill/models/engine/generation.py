"""Generates replies to many prompts at once, reading whatever they share only once."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kb_distill.core.errors import KBError
from kb_distill.models.cores import take_share
from kb_distill.models.engine.attention import KeyValueCache
from kb_distill.models.engine.prompt_lookup import share_guesses
from kb_distill.models.engine.tree import TokenTree
from kb_distill.models.hardware import batching, is_out_of_memory
from kb_distill.models.language_model import LanguageModel
from kb_distill.text.prompting import Message

_SAMPLE_FROM = 10  # tokens


@dataclass
class Reply:
    tokens: list[int] = field(default_factory=list)  # with the stop token, if it was reached
    log_probs: list[Tensor] = field(default_factory=list)  # (vocabulary,) each, on the device
    log_prob: float = 0.0  # of the whole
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
    least_log_prob: float = -math.inf  # a reply is given up below this
    watch: Callable[[Reply], bool] | None = None  # sees each token added; False gives the reply up


class _Next(NamedTuple):
    """What may follow one slot."""

    tokens: list[int]  # the likeliest
    odds: Tensor  # of drawing each
    their_log_probs: list[float]
    log_probs: Tensor  # (vocabulary,)
    barred_probability: float


class Generator:
    """Keeps its last prompt cached, so use one for each kind of prompt that a model is given."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._cache, self._at_once = KeyValueCache(model.device), batching(model.device)
        self._cached: list[int] = []
        self._examples: list[Message] = []
        self._most_prompts = self._at_once.prompts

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
                self._cache = KeyValueCache(self.model.device)
                self._most_prompts = len(prompts[batch]) // 2
        return replies

    def attention(self) -> Tensor:
        """(layers × heads, tokens) from the end of a prompt that was just read, for one token."""
        return self._cache.attention().cpu()

    @torch.inference_mode()
    def _generate(
        self, prompts: Sequence[list[int]], decoding: Decoding, expected: Sequence[list[int]]
    ) -> list[Reply]:
        tree = TokenTree()
        ends = [tree.add(prompt)[-1] for prompt in prompts]
        # The first prompt fills the first slots, both now and in the call that left the cache.
        done = min(_shared(self._cached, prompts[0]), *ends)
        self._cached, firsts = [], set(ends)
        replies = [Reply() for _ in prompts]
        random = torch.Generator().manual_seed(decoding.seed)
        running, guesses = list(range(len(prompts))), expected or [[] for _ in prompts]
        while running:
            paths = [tree.extend(ends[i], guess) for i, guess in zip(running, guesses, strict=True)]
            wanted = {slot for path in paths for slot in path}
            options = self._read(tree, done, wanted, firsts, decoding)
            done, going = len(tree), []
            for index, path in zip(running, paths, strict=True):
                reply = replies[index]
                for slot, following in zip(path, [*path[1:], None], strict=True):
                    token = _choose(reply, options[slot], decoding, random)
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
            guesses = share_guesses(sequences, self._at_once.free_rows - len(running))
        self._cached = prompts[0]
        return replies

    def _read(
        self, tree: TokenTree, done: int, wanted: set[int], firsts: set[int], decoding: Decoding
    ) -> dict[int, _Next]:
        """Runs the slots from `done` on. `firsts` are those at which a reply starts."""
        options: dict[int, _Next] = {}
        # Even passes, since a short last one would fetch all the weights for a few tokens.
        passes = round((len(tree) - done) / self._at_once.tokens) or 1
        for new in torch.arange(done, len(tree)).chunk(passes):
            start, end = int(new[0]), int(new[-1]) + 1
            slots = sorted(slot for slot in wanted if start <= slot < end) or [end - 1]
            take_share()
            self._cache.prepare(tree.mask(start, end, self.model.device))
            logits = self.model.network(
                torch.tensor(tree.tokens[start:end]),
                torch.tensor(tree.positions[start:end]),
                torch.tensor(slots) - start,
                self._cache,
            )
            first_rows = [row for row, slot in enumerate(slots) if slot in firsts]
            options.update(zip(slots, _likeliest(logits, first_rows, decoding), strict=True))
        return options


def _shared(one: list[int], other: list[int]) -> int:
    """The length of their common start."""
    return sum(takewhile(bool, map(eq, one, other, strict=False)))


def _likeliest(logits: Tensor, first_rows: list[int], decoding: Decoding) -> Iterator[_Next]:
    """For all of a pass's rows at once, since a GPU is waited for each time that it is read."""
    barred = logits.new_zeros(len(logits))
    if first_rows and decoding.barred_first is not None:
        barred[first_rows] = logits[first_rows].softmax(1)[:, decoding.barred_first]
        logits[first_rows, decoding.barred_first] = -torch.inf
    log_probs = logits.log_softmax(1)
    top, tokens = log_probs.topk(_SAMPLE_FROM if decoding.temperature else 1)
    odds = (top.cpu() / (decoding.temperature or 1)).softmax(1)
    return map(_Next, tokens.tolist(), odds, top.tolist(), log_probs, barred.tolist(), strict=True)


def _choose(reply: Reply, options: _Next, decoding: Decoding, random: torch.Generator) -> int:
    """Adds the next token to the reply."""
    if not reply.tokens:
        reply.barred_probability = options.barred_probability
    drawn = int(torch.multinomial(options.odds, 1, generator=random)) if decoding.temperature else 0
    reply.tokens.append(options.tokens[drawn])
    reply.log_prob += options.their_log_probs[drawn]
    if decoding.keep_log_probs:
        reply.log_probs.append(options.log_probs)
    return reply.tokens[-1]
