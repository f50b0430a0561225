"""The teacher's distribution at each token of an answer, in a size that can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import torch
from safetensors.torch import load, save
from torch import Tensor

from kb_distill.core.settings import TEMPERATURES
from kb_distill.models.byte_targets import Spelling

TOP_K = 32


@dataclass(frozen=True)
class SoftTargets:
    tokens: Tensor  # (n,) the answer, with its stop token
    top_tokens: Tensor  # (n, k)
    top_log_probs: Tensor  # (n, k) at T = 1
    log_normalisers: Tensor  # (n, temperatures): logsumexp(log_probs / T) over the vocabulary

    @classmethod
    def of(cls, tokens: list[int], log_probs: Tensor) -> SoftTargets:
        """From the (n, vocabulary) log-probabilities that the tokens were chosen from."""
        top, top_tokens = log_probs.topk(TOP_K)
        normalisers = torch.stack([(log_probs / t).logsumexp(-1) for t in TEMPERATURES], dim=1)
        parts = (torch.tensor(tokens, dtype=torch.int32), top_tokens.int(), top, normalisers)
        return cls(*(part.cpu() for part in parts))

    def probabilities(self, temperature: float) -> Tensor:
        """(n, k) at this temperature. What a row lacks of 1 is the leftover mass."""
        normaliser = self.log_normalisers[:, TEMPERATURES.index(temperature), None]
        return (self.top_log_probs / temperature - normaliser).exp()

    def spelt(self, spellings: Mapping[int, bytes], temperature: float) -> Spelling:
        """With bytes in place of ids. Empty if the answer has a control token."""
        tokens, tops = self.tokens.tolist(), self.top_tokens.tolist()
        if not spellings.keys() >= {*tokens}:
            return []
        log_probs = self.probabilities(temperature).clamp_min(1e-30).log().tolist()
        return [
            (spellings[token], [(spellings[t], p) for t, p in both if t in spellings])
            for token, both in zip(tokens, map(zip, tops, log_probs, strict=True), strict=True)
        ]

    def to_bytes(self) -> bytes:
        return save({field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def from_bytes(cls, data: bytes) -> SoftTargets:
        return cls(**load(data))
