"""Attention over a token tree, plugged into transformers' own model code."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface

from kb_distill.errors import KBError
from kb_distill.models.hardware import float_type

TREE_ATTENTION = "kb_distill_tree"
_GROWTH = 256  # slots added at a time


class KeyValueCache:
    """The keys and values of a tree's slots, written in place so that a step copies none."""

    def __init__(self) -> None:
        self._layers: dict[int, Tensor] = {}  # (2, heads, slots, head size)
        self._dtype = float_type()

    def prepare(self, mask: Tensor, longest: int) -> None:
        """Announces a forward pass over the last `len(mask)` of the mask's slots."""
        self.longest = longest
        self._end = mask.shape[1]
        self._start = self._end - len(mask)
        self._seen: Tensor | slice = slice(0, self._end)
        # For many queries, copying out the slots that they see costs less than masking the others.
        if len(mask) > 64 and not (seen := mask.any(dim=0)).all():
            self._seen = seen.nonzero().flatten()
        visible = mask[:, self._seen]
        self._bias = torch.zeros_like(visible, dtype=self._dtype).masked_fill_(~visible, -torch.inf)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """All tensors are (1, heads, new slots, head size)."""
        held = self._layers.get(layer)
        if held is None or held.shape[2] < self._end:
            shape = (2, key.shape[1], self._end + _GROWTH, key.shape[3])
            grown = key.new_empty(shape, dtype=self._dtype)
            if held is not None:
                grown[:, :, : self._start] = held[:, :, : self._start]
            held = self._layers[layer] = grown
        held[0, :, self._start : self._end] = key[0]
        held[1, :, self._start : self._end] = value[0]
        keys, values = held[:, None, :, self._seen]
        return F.scaled_dot_product_attention(
            query.to(self._dtype), keys, values, self._bias, scale=scale, enable_gqa=True
        ).to(query.dtype)


def _tree_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    tree_cache: KeyValueCache,
    scaling: float,
    **options: Any,
) -> tuple[Tensor, None]:
    window = options.get("sliding_window") or tree_cache.longest
    if window < tree_cache.longest or options.get("softcap") or options.get("s_aux") is not None:
        raise KBError(
            f"{type(module).__name__} uses a short sliding window, soft-capping or sinks, which "
            "kb-distill does not run. Choose a model with plain attention, such as SmolLM2."
        )
    layer: int = module.layer_idx  # type: ignore[assignment]
    return tree_cache.attend(layer, query, key, value, scaling).transpose(1, 2), None


AttentionInterface.register(TREE_ATTENTION, _tree_attention)
