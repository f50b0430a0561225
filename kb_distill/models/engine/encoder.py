"""BERT and XLM-RoBERTa on the CPU, in int8 and without padding.

Like `decoder.py`, this spares a question the import of transformers' model code.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from tokenizers import Encoding
from torch import Tensor

from kb_distill.models.engine.int8 import Int8Linear, quantise
from kb_distill.models.engine.weights import Weights
from kb_distill.models.hardware import float_type

_PRODUCTS = (
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    ("attention.output.dense",),
    ("intermediate.dense",),
    ("output.dense",),
)
_NORMS = ("attention.output.LayerNorm", "output.LayerNorm")
_TOKENS_AT_ONCE = 384  # keeps the activations in cache


def can_encode(config: dict[str, Any]) -> bool:
    """Whether `Encoder` computes the model that this config.json describes."""
    return (
        config.get("model_type") in ("bert", "xlm-roberta")
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("auto_map")
    )


class Encoder:
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        self._weights = weights
        self._heads, self._epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        self._is_bert = config["model_type"] == "bert"
        self._root = next(
            root
            for root in ("", "bert.", "roberta.")
            if f"{root}embeddings.word_embeddings.weight" in weights
        )
        self._words, positions, self._types = (
            weights[f"{self._root}embeddings.{kind}_embeddings.weight"]
            for kind in ("word", "position", "token_type")
        )
        self._positions = positions[0 if self._is_bert else config["pad_token_id"] + 1 :]
        self.window = len(self._positions)
        self._first_norm = self._affine(f"{self._root}embeddings.LayerNorm")
        self._layers = [self._layer(index) for index in range(config["num_hidden_layers"])]

    @torch.inference_mode()
    def states(self, texts: Sequence[Encoding]) -> list[Tensor]:
        """The last layer's (tokens, width) output for each text."""
        batches: list[list[Encoding]] = []
        for text in texts:
            if not batches or sum(map(len, batches[-1])) + len(text) > _TOKENS_AT_ONCE:
                batches.append([])
            batches[-1].append(text)
        return [state for batch in batches for state in self._read(batch)]

    def classify(self, texts: Sequence[Encoding]) -> Tensor:
        """A cross-encoder's (texts,) logits."""
        pooler, head = (
            ("bert.pooler.dense", "classifier")
            if self._is_bert
            else ("classifier.dense", "classifier.out_proj")
        )
        first = torch.stack([state[0] for state in self.states(texts)])
        return F.linear(F.linear(first, *self._affine(pooler)).tanh(), *self._affine(head))[:, 0]

    def _read(self, texts: Sequence[Encoding]) -> Sequence[Tensor]:
        lengths = [len(text) for text in texts]
        x = self._words[[token for text in texts for token in text.ids]].float()
        x += self._types[[kind * self._is_bert for text in texts for kind in text.type_ids]]
        x += torch.cat([self._positions[:length] for length in lengths])
        x, dtype = self._norm(x, self._first_norm), float_type()
        for attend, mix, widen, narrow, mixed_norm, last_norm in self._layers:
            heads = attend(x).to(dtype).view(1, len(x), 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            mixed = [F.scaled_dot_product_attention(*text)[0] for text in heads.split(lengths, 3)]
            x = self._norm(mix(torch.cat(mixed, 1).transpose(0, 1).flatten(1)).add_(x), mixed_norm)
            x = self._norm(narrow(F.gelu(widen(x))).add_(x), last_norm)
        return x.split(lengths)

    def _layer(self, index: int) -> list[Any]:
        layer = f"{self._root}encoder.layer.{index}."
        linears = []
        for names in _PRODUCTS:
            matrices, biases = zip(*(self._affine(layer + name) for name in names), strict=True)
            linears.append(Int8Linear(*quantise(*matrices), torch.cat(biases)))
        return [*linears, *(self._affine(layer + name) for name in _NORMS)]

    def _affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"].float(), self._weights[f"{name}.bias"].float()

    def _norm(self, x: Tensor, affine: tuple[Tensor, Tensor]) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *affine, self._epsilon)
