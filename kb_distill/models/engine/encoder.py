"""BERT and XLM-RoBERTa on the CPU, in bfloat16 or int8 and without padding.

Like `decoder.py`, this spares a question the import of transformers' model code.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import torch
import torch.nn.functional as F
from tokenizers import Encoding
from torch import Tensor, nn

from kb_distill.models.engine.int8 import Int8Linear, quantise
from kb_distill.models.engine.weights import Weights
from kb_distill.models.hardware import float_type, has_packed_floats

_WIDENING = "intermediate.dense"
_PRODUCTS = (
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    ("attention.output.dense",),
    (_WIDENING,),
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
        # At this width, rounding to int8 costs more than it saves over native bfloat16.
        self._dtype = float_type() if has_packed_floats() else torch.float32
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
        self._first_norm = self._affine(f"{self._root}embeddings.LayerNorm", self._dtype)
        self._layers = [self._layer(index) for index in range(config["num_hidden_layers"])]

    @torch.inference_mode()
    def states(self, texts: Sequence[Encoding]) -> list[Tensor]:
        """The last layer's (tokens, width) output for each text."""
        batches: list[list[int]] = []
        room = 0
        for index in sorted(range(len(texts)), key=lambda index: len(texts[index])):
            if len(texts[index]) > room:
                batches.append([])
                room = _TOKENS_AT_ONCE
            batches[-1].append(index)
            room -= len(texts[index])
        states: dict[int, Tensor] = {}
        for batch in batches:
            states |= zip(batch, self._read([texts[index] for index in batch]), strict=True)
        return [states[index] for index in range(len(texts))]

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
        x = self._norm(x.to(self._dtype), self._first_norm)
        alike = [(length, length * len(list(own))) for length, own in groupby(lengths)]
        for attend, mix, widen, narrow, mixed_norm, last_norm in self._layers:
            runs = zip(attend(x).split([tokens for _, tokens in alike]), alike, strict=True)
            mixed = torch.cat([self._attend(run, length) for run, (length, _) in runs])
            x = self._norm(mix(mixed).add_(x), mixed_norm)
            x = self._norm(narrow(widen(x)).add_(x), last_norm)
        return x.float().split(lengths)

    def _attend(self, projected: Tensor, length: int) -> Tensor:
        """For texts of one length, which lie end to end."""
        heads = projected.view(len(projected) // length, length, 3, self._heads, -1)
        mixed = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        return mixed.transpose(1, 2).reshape(len(projected), -1)

    def _layer(self, index: int) -> list[Any]:
        layer = f"{self._root}encoder.layer.{index}."
        linears = [
            self._linear([layer + name for name in names], gelu=_WIDENING in names)
            for names in _PRODUCTS
        ]
        return [*linears, *(self._affine(layer + name, self._dtype) for name in _NORMS)]

    def _linear(self, names: list[str], *, gelu: bool) -> Callable[[Tensor], Tensor]:
        matrices, biases = zip(*(self._affine(name, self._dtype) for name in names), strict=True)
        bias = torch.cat(biases)
        if self._dtype == torch.float32:
            linear = Int8Linear(*quantise(*matrices), bias)
            return nn.Sequential(linear, nn.GELU()) if gelu else linear
        packed = torch.ops.mkldnn._reorder_linear_weight(torch.cat(matrices), _TOKENS_AT_ONCE)
        then: tuple[object, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
        return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, *then)

    def _affine(self, name: str, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"].to(dtype), self._weights[f"{name}.bias"].to(dtype)

    def _norm(self, x: Tensor, affine: tuple[Tensor, Tensor]) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *affine, self._epsilon)
