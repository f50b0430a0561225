"""Generates replies to many prompts at once, reading whatever they share only once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq

import torch
from torch import Tensor

from kb_distill.errors import KBError
from kb_distill.models.attention import KeyValueCache
from kb_distill.models.language_model import LanguageModel
from kb_distill.models.tree import TokenTree

_READ_AT_ONCE = 256  # prompt tokens in one forward pass


@dataclass
class Reply:
    tokens: list[int] = field(default_factory=list)  # with the stop token, if it was reached
    log_probs: list[Tensor] = field(default_factory=list)  # (vocabulary,) for each token
    finished: bool = False
    barred_probability: float = 0.0  # what the model gave the barred first token


class Generator:
    """Keeps its last prompt cached, so use one for each kind of prompt that a model is given."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._cache = KeyValueCache()
        self._cached: list[int] = []

    @torch.inference_mode()
    def generate(
        self,
        prompts: Sequence[list[int]],
        max_tokens: int,
        *,
        temperature: float = 0.0,
        seed: int = 0,
        barred_first: int | None = None,
        keep_log_probs: bool = True,
    ) -> list[Reply]:
        """One reply for each prompt: greedy at temperature 0, else sampled.

        `barred_first` is a token with which no reply may start. The first token's distribution is
        renormalised without it.
        """
        if not prompts:
            return []
        if (needed := max(map(len, prompts)) + max_tokens) > self.model.window:
            raise KBError(
                f"A prompt and its reply need {needed} tokens, but the model takes only "
                f"{self.model.window}. Choose a model with a longer context."
            )
        tree = TokenTree()
        ends = [tree.add(prompt)[-1] for prompt in prompts]
        # The first prompt fills the first slots, both now and in the call that left the cache.
        same = takewhile(bool, map(eq, self._cached, prompts[0]))
        done = min(sum(same), *ends)
        self._cached = []
        replies = [Reply() for _ in prompts]
        running = replies
        random = torch.Generator().manual_seed(seed)
        for step in range(max_tokens):
            logits = self._read(tree, done, ends)
            done = len(tree)
            if step == 0 and barred_first is not None:
                for reply, barred in zip(replies, logits.softmax(-1)[:, barred_first], strict=True):
                    reply.barred_probability = float(barred)
                logits[:, barred_first] = -torch.inf
            log_probs = logits.log_softmax(-1)
            tokens = _choose(log_probs, temperature, random)
            for reply, token, row in zip(running, tokens, log_probs, strict=True):
                reply.tokens.append(token)
                reply.finished = token in self.model.tokenizer.stops
                if keep_log_probs:
                    reply.log_probs.append(row)
            going = [(r, end) for r, end in zip(running, ends, strict=True) if not r.finished]
            if not going:
                break
            running = [reply for reply, _ in going]
            ends = [tree.branch(reply.tokens[-1], end) for reply, end in going]
        self._cached = prompts[0]
        return replies

    def _read(self, tree: TokenTree, done: int, wanted: list[int]) -> Tensor:
        """Runs the slots from `done` on, and returns the (wanted, vocabulary) logits."""
        network = self.model.network
        logits: dict[int, Tensor] = {}
        for start in range(done, len(tree), _READ_AT_ONCE):
            end = min(start + _READ_AT_ONCE, len(tree))
            slots = sorted({slot for slot in wanted if start <= slot < end}) or [end - 1]
            positions = tree.positions[start:end]
            self._cache.prepare(tree.mask(start, end), max(positions) + 1)
            output = network(
                input_ids=torch.tensor([tree.tokens[start:end]]),
                position_ids=torch.tensor([positions]),
                logits_to_keep=torch.tensor(slots) - start,
                use_cache=False,
                tree_cache=self._cache,
            )
            logits.update(zip(slots, output.logits[0].float(), strict=True))
        return torch.stack([logits[slot] for slot in wanted])


def _choose(log_probs: Tensor, temperature: float, random: torch.Generator) -> list[int]:
    if temperature == 0:
        return log_probs.argmax(-1).tolist()
    top, tokens = log_probs.topk(10)
    picks = torch.multinomial((top / temperature).softmax(-1), 1, generator=random)
    return tokens.gather(1, picks).flatten().tolist()
