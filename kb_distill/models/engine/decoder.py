"""Llama and its near relatives on the CPU, in int8.

transformers' own model code takes longer to import than a question takes to answer, and rounds a
layer's input once for each projection. This reads converted weights and imports none of it.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kb_distill.models.engine.attention import KeyValueCache
from kb_distill.models.engine.int8 import Int8Linear, quantise
from kb_distill.models.engine.weights import Weights
from kb_distill.models.keeping import Tensors

# Projections with the same input are one product.
_PRODUCTS = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "o_proj": ("self_attn.o_proj",),
    "gate_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}
_NORMS = ("input_layernorm", "post_attention_layernorm", "self_attn.q_norm", "self_attn.k_norm")
_LOADERS = 4  # threads, each of which holds a layer in floats while converting it
_EMBEDDINGS = "model.embed_tokens.weight"


def can_decode(config: dict[str, Any]) -> bool:
    """Whether `Decoder` computes the model that this config.json describes."""
    return (
        config.get("model_type") in ("llama", "qwen2", "qwen3", "smollm3")
        and config.get("hidden_act") == "silu"
        and _rope(config).get("rope_type") == "default"
        and not config.get("use_sliding_window")
        and not config.get("quantization_config")
    )


class Decoder:
    def __init__(self, config: dict[str, Any], weights: Weights, cache: Path) -> None:
        self.window: int = config["max_position_embeddings"]
        self._epsilon = config["rms_norm_eps"]
        heads = config["num_attention_heads"]
        self._heads = (heads, config.get("num_key_value_heads") or heads)
        self._head_size = size = config.get("head_dim") or config["hidden_size"] // heads
        self._frequencies = _rope(config)["rope_theta"] ** -(torch.arange(0, size, 2) / size)
        count = config["num_hidden_layers"]
        self._rotates = config.get("no_rope_layers") or [True] * count

        self._embeddings = weights[_EMBEDDINGS]  # mapped, so only the rows in use take memory
        self._last_norm = weights["model.norm.weight"].float()
        head = "lm_head" if "lm_head.weight" in weights else "model.embed_tokens"
        # Packing a matrix for its kernel takes one thread, and is most of the time to load.
        with ThreadPoolExecutor(min(torch.get_num_threads(), _LOADERS)) as pool:
            loading = pool.submit(_load_head, weights, cache, head)
            self._layers = list(pool.map(partial(_load_layer, weights, cache), range(count)))
        self._head = loading.result()

    def __call__(
        self, tokens: Tensor, positions: Tensor, wanted: Tensor, cache: KeyValueCache
    ) -> Tensor:
        x = self._embeddings[tokens].float()
        angles = positions[:, None] * self._frequencies
        cos = torch.cat([angles.cos()] * 2, dim=1)[:, None]
        sin = torch.cat([-angles.sin(), angles.sin()], dim=1)[:, None]
        queries, keys = self._heads
        for index, layer in enumerate(self._layers):
            heads = layer["qkv"](self._norm(x, layer["input_layernorm"]))
            heads = heads.view(len(x), -1, self._head_size)
            both, value = heads.split([queries + keys, keys], dim=1)
            if "self_attn.q_norm" in layer:
                query, key = both.split([queries, keys], dim=1)
                query = self._norm(query, layer["self_attn.q_norm"])
                both = torch.cat([query, self._norm(key, layer["self_attn.k_norm"])], dim=1)
            if self._rotates[index]:
                both = both.roll(self._head_size // 2, 2).mul_(sin).addcmul_(both, cos)
            query, key = both.transpose(0, 1).split([queries, keys])
            mixed = cache.attend(index, query, key, value.transpose(0, 1), self._head_size**-0.5)
            mixed = mixed.transpose(0, 1).flatten(1)
            if index == len(self._layers) - 1:  # nothing later reads the other tokens
                x, mixed = x[wanted], mixed[wanted]
            x += layer["o_proj"](mixed)
            gate, up = layer["gate_up"](self._norm(x, layer["post_attention_layernorm"])).chunk(
                2, 1
            )
            x += layer["down"](F.silu(gate).mul_(up))
        return self._head(self._norm(x, self._last_norm))

    def _norm(self, x: Tensor, weight: Tensor) -> Tensor:
        return F.rms_norm(x, weight.shape, weight, self._epsilon)


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 saves these in one field, and earlier releases in two."""
    scaling = config.get("rope_scaling") or {"rope_type": "default"}
    return config.get("rope_parameters") or scaling | {"rope_theta": config.get("rope_theta", 1e4)}


def _load_layer(weights: Weights, cache: Path, index: int) -> dict[str, Any]:
    tensors = weights.converted(cache, str(index), partial(_convert_layer, weights, index))
    norms = {name: tensors[name].clone() for name in _NORMS if name in tensors}
    return norms | {name: _linear(tensors, name) for name in _PRODUCTS}


def _load_head(weights: Weights, cache: Path, name: str) -> Int8Linear:
    tensors = weights.converted(cache, "head", partial(_convert, weights, "head", [name]))
    return _linear(tensors, "head")


def _convert_layer(weights: Weights, index: int) -> Tensors:
    layer = f"model.layers.{index}."
    norms = [name for name in _NORMS if f"{layer}{name}.weight" in weights]
    tensors = {name: weights[f"{layer}{name}.weight"].float() for name in norms}
    for product, names in _PRODUCTS.items():
        tensors |= _convert(weights, product, [layer + name for name in names])
    return tensors


def _convert(weights: Weights, product: str, names: list[str]) -> Tensors:
    matrix, scales = quantise(*(weights[f"{name}.weight"] for name in names))
    tensors = {product: matrix, f"{product}.scales": scales}
    if f"{names[0]}.bias" in weights:
        tensors[f"{product}.bias"] = torch.cat([weights[f"{name}.bias"] for name in names])
    return tensors


def _linear(tensors: Tensors, name: str) -> Int8Linear:
    return Int8Linear(tensors[name], tensors[f"{name}.scales"], tensors.get(f"{name}.bias"))
