"""Attention over a token tree."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kb_distill.models.hardware import batching, float_type


class KeyValueCache:
    """The keys and values of a tree's slots, written in place so that a step copies none.

    The products run over whole buffers, unused slots included, with the keys already transposed.
    On a CPU that is twice as fast as torch's fused attention on a slice of them.
    """

    def __init__(self, where: torch.device) -> None:
        self._layers: dict[int, tuple[Tensor, Tensor]] = {}
        self._last_queries: dict[int, Tensor] = {}
        self._dtype, self._device = float_type(where), where
        self._at_once = batching(where)

    def prepare(self, mask: Tensor) -> None:
        """Announces a forward pass over the last `len(mask)` of the mask's slots."""
        self._end = mask.shape[1]
        self._start = self._end - len(mask)
        hidden = ~F.pad(mask, (0, -self._end % self._at_once.slots))
        self._bias = torch.zeros_like(hidden, dtype=self._dtype).masked_fill_(hidden, -torch.inf)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        """All tensors are (heads, new slots, head size); query heads may share a key head."""
        keys, values = self._buffers(layer, key)
        keys[:, :, self._start : self._end] = key.mT
        values[:, self._start : self._end] = value
        grouped = (query * scale).to(self._dtype).reshape(len(key), -1, query.shape[2])
        self._last_queries[layer] = grouped.unflatten(1, (-1, query.shape[1]))[:, :, -1].clone()
        mixed = torch.empty_like(grouped, memory_format=torch.contiguous_format)
        step = max(1, self._at_once.scores // (grouped.shape[1] * keys.shape[2]))
        for heads in (slice(first, first + step) for first in range(0, len(key), step)):
            scores = grouped[heads] @ keys[heads]
            scores.view(-1, *self._bias.shape).add_(self._bias)
            torch.bmm(torch.softmax(scores, -1, out=scores), values[heads], out=mixed[heads])
        return mixed.view(query.shape).to(query.dtype)

    def attention(self) -> Tensor:
        """(layers × heads, slots): what the slot that was read last paid to each."""
        scores = [query @ self._layers[layer][0] for layer, query in self._last_queries.items()]
        return (torch.cat(scores).flatten(0, 1).float() + self._bias[-1]).softmax(1)[:, : self._end]

    def saved(self, slots: int) -> dict[str, Tensor]:
        """The first slots of every layer, in 16 bits."""
        return {
            f"{layer}.{name}": part.to(torch.bfloat16, copy=True).contiguous()
            for layer, (keys, values) in self._layers.items()
            for name, part in {"keys": keys[:, :, :slots], "values": values[:, :slots]}.items()
        }

    def restore(self, saved: dict[str, Tensor]) -> None:
        def part(name: str) -> Tensor:
            return saved[name].to(self._device, self._dtype, copy=True)

        self._layers.clear()
        for layer in range(len(saved) // 2):
            self._layers[layer] = part(f"{layer}.keys"), part(f"{layer}.values")

    def _buffers(self, layer: int, key: Tensor) -> tuple[Tensor, Tensor]:
        """(heads, head size, slots) and (heads, slots, head size)."""
        heads, _, size = key.shape
        slots, kept = self._bias.shape[1], self._start
        old = self._layers.get(layer)
        if old is None or old[1].shape[1] != slots:
            held = (old[0][:, :, :kept].clone(), old[1][:, :kept].clone()) if old else None
            # Fresh memory is slow to touch, so a buffer is laid out again in the memory it has.
            keys, values = old or (key.new_empty(0, dtype=self._dtype) for _ in range(2))
            keys.resize_(heads, size, slots).zero_()
            values.resize_(heads, slots, size).zero_()
            if held:
                keys[:, :, :kept], values[:, :kept] = held
            self._layers[layer] = keys, values
        return self._layers[layer]
