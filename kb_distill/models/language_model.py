"""Loads a chat model on the engine that suits it and this machine."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.engine.attention import KeyValueCache
from kb_distill.models.engine.decoder import Decoder, can_decode
from kb_distill.models.engine.weights import Weights
from kb_distill.models.hardware import CPU, device_for
from kb_distill.models.keeping import Tensors, shared_cache


class Network(Protocol):
    window: int  # the most tokens that a prompt and its reply may have together

    def __call__(
        self, tokens: Tensor, positions: Tensor, wanted: Tensor, cache: KeyValueCache
    ) -> Tensor:
        """Reads a tree's new slots, and returns the (wanted, vocabulary) logits."""


@dataclass(frozen=True)
class LanguageModel:
    network: Network
    tokenizer: ChatTokenizer
    # Gives tensors by a name, making them only if no earlier process did. Only with `Decoder`.
    keep: Callable[[str, Callable[[], Tensors]], Tensors] | None = None
    device: torch.device = CPU


def load_model(
    folder: Path, adapter: Path | None = None, cache: Path | None = None
) -> LanguageModel:
    """The model in `folder` with `adapter` merged in; quantised, if it runs on the CPU.

    An adapter knows the user's documents, so give it a `cache` beside them.
    """
    tokenizer = ChatTokenizer(folder)
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    where = device_for(folder)
    on_cpu = where == CPU
    if on_cpu and can_decode(config):
        weights, cache = Weights(folder, adapter), cache or shared_cache()
        decoder = Decoder(config, weights, cache)
        return LanguageModel(decoder, tokenizer, partial(weights.converted, cache))
    from kb_distill.models.engine.transformers_network import TransformersNetwork

    network = TransformersNetwork(folder, adapter, where, int8=on_cpu)
    return LanguageModel(network, tokenizer, device=where)
