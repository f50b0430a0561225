"""Many token sequences laid out as one, with every shared prefix stored once.

A model that is given the tree's tokens, positions and mask computes for each sequence exactly what
it would compute for that sequence alone. Generation and training both use this to read a prompt's
examples and its passage once, however many questions follow them.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

ROOT = -1


class TokenTree:
    """A trie of tokens. A token's slot is its index in `tokens`, always after its parent's."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self._slots: dict[tuple[int, int], int] = {}
        self._ancestors: list[int] = []  # a bit set of slots, the token's own included

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, tokens: Iterable[int]) -> list[int]:
        """Adds a sequence, and returns the slot of each of its tokens."""
        path, parent = [], ROOT
        for token in tokens:
            if (parent, token) not in self._slots:
                self._slots[parent, token] = self.branch(token, parent)
            parent = self._slots[parent, token]
            path.append(parent)
        return path

    def extend(self, slot: int, tokens: Iterable[int]) -> list[int]:
        """`slot`, then the new slots of tokens that follow it."""
        path = [slot]
        for token in tokens:
            path.append(self.branch(token, path[-1]))
        return path

    def branch(self, token: int, parent: int) -> int:
        """Gives a token a new slot, shared with no other sequence."""
        slot = len(self)
        self.tokens.append(token)
        self.positions.append(0 if parent == ROOT else self.positions[parent] + 1)
        self._ancestors.append(1 << slot | (0 if parent == ROOT else self._ancestors[parent]))
        return slot

    def mask(self, start: int, end: int, where: torch.device | str = "cpu") -> Tensor:
        """(end - start, end) booleans: which slots each slot from `start` on may attend to."""
        width = (end + 7) // 8
        rows = b"".join(bits.to_bytes(width, "little") for bits in self._ancestors[start:end])
        packed = torch.frombuffer(bytearray(rows), dtype=torch.uint8).view(end - start, width, 1)
        bits = packed.to(where) >> torch.arange(8, dtype=torch.uint8, device=where)
        return (bits & 1).flatten(1)[:, :end].bool()
