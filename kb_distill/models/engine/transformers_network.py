"""Runs a token tree through transformers' own model code: on a GPU, or any other architecture."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoModelForCausalLM
from transformers.utils import logging

from kb_distill.core.errors import UnfitModel
from kb_distill.models.engine.attention import KeyValueCache
from kb_distill.models.engine.int8 import Int8Linear, quantise
from kb_distill.models.engine.weights import Weights
from kb_distill.models.hardware import CPU, float_type
from kb_distill.models.hub import not_plain

_TREE_ATTENTION = "kb_distill_tree"


def load_network(folder: Path, dtype: torch.dtype, attention: str) -> Any:
    logging.disable_progress_bar()
    try:
        # Left to itself, transformers would download kernels from the hub, and run them.
        network = AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, attn_implementation=attention, use_kernels=False
        )
    except (OSError, ValueError) as error:
        raise UnfitModel(
            f"Cannot load a language model from {folder}: {str(error).splitlines()[0]} "
            "Choose a chat model that transformers can load, with safetensors weights."
        ) from error
    if any(isinstance(module, nn.Conv1d) for module in network.modules()):
        raise not_plain(str(folder))
    return network


class TransformersNetwork:
    def __init__(
        self, folder: Path, adapter: Path | None = None, where: torch.device = CPU, *, int8: bool
    ) -> None:
        # A merge in 16 bits would round each step of it.
        dtype = torch.float32 if adapter else torch.bfloat16 if int8 else float_type(where)
        model = load_network(folder, dtype, _TREE_ATTENTION)
        if adapter:
            Weights(folder, adapter).merge_into(model)
        if int8:
            for name in [n for n, module in model.named_modules() if isinstance(module, nn.Linear)]:
                linear = model.get_submodule(name).requires_grad_(False)
                model.set_submodule(name, Int8Linear(*quantise(linear.weight), linear.bias))
        # Only the parameters: rounding the rotary frequencies would shift distant positions.
        for parameter in model.parameters():
            parameter.data = parameter.data.to(torch.float32 if int8 else float_type(where))
        self._model = model.to(where).eval()
        self.window: int = model.config.max_position_embeddings

    def __call__(
        self, tokens: Tensor, positions: Tensor, wanted: Tensor, cache: KeyValueCache
    ) -> Tensor:
        where = self._model.device
        output = self._model(
            input_ids=tokens[None].to(where),
            position_ids=positions[None].to(where),
            logits_to_keep=wanted.to(where),
            use_cache=False,
            tree_cache=cache,
            longest=int(positions.max()) + 1,
        )
        return output.logits[0].float()


def _tree_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    tree_cache: KeyValueCache,
    longest: int,
    scaling: float,
    **options: Any,
) -> tuple[Tensor, None]:
    window = options.get("sliding_window") or longest
    if window < longest or options.get("softcap") or options.get("s_aux") is not None:
        raise UnfitModel(
            f"{type(module).__name__} uses a short sliding window, soft-capping or sinks, which "
            "kb-distill does not run. Choose a model with plain attention, such as SmolLM2."
        )
    mixed = tree_cache.attend(module.layer_idx, query[0], key[0], value[0], scaling)
    return mixed.transpose(0, 1)[None], None


AttentionInterface.register(_TREE_ATTENTION, _tree_attention)
