"""Lays examples that share a passage behind one copy of it."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from kb_distill.models.engine.tree import ROOT, TokenTree

MOST_IN_A_PACK = 16  # bounds a step's memory
_LENGTH_STEP = 32  # oneDNN keeps a compiled kernel for every length that it meets


@dataclass(frozen=True)
class Pack:
    """One training pass: `length` input tokens, of which `n` predict a token of an answer."""

    mask: Tensor  # (length, length), true where a token may attend
    tokens: Tensor  # (length,)
    positions: Tensor  # (length,)
    slots: Tensor  # (n,) the inputs at which the logits are wanted
    labels: Tensor  # (n,)
    top_tokens: Tensor  # (n, k)
    top_probs: Tensor  # (n, k)
    has_soft: Tensor  # (n,)
    weights: Tensor  # (n,)


def group(keys: Iterable[int], rng: random.Random) -> list[list[int]]:
    """One epoch: the examples' indices in shuffled groups, given each example's `group`."""
    by_key = defaultdict(list)
    for index, key in enumerate(keys):
        by_key[key].append(index)
    groups = []
    for indices in by_key.values():
        rng.shuffle(indices)
        parts = math.ceil(len(indices) / MOST_IN_A_PACK)
        groups += [indices[part::parts] for part in range(parts)]
    rng.shuffle(groups)
    return groups


def weight_of(example: Mapping[str, Any]) -> float:
    """Most of a long answer is mere copying, which should not drown out the short ones."""
    return math.sqrt(len(example["target"]))


def pack(examples: Sequence[Mapping[str, Any]], where: torch.device | str = "cpu") -> Pack:
    tree = TokenTree()
    columns: list[list[Any]] = [[] for _ in range(6)]
    slots, labels, top_tokens, top_probs, has_soft, weights = columns
    for example in examples:
        target = example["target"]
        slots += tree.add(example["prompt"] + target[:-1])[-len(target) :]
        labels += target
        top_tokens += example["top_tokens"]
        top_probs += example["top_probs"]
        has_soft += map(any, example["top_probs"])
        weights += [weight_of(example) / len(target)] * len(target)
    while len(tree) % _LENGTH_STEP:
        tree.branch(0, ROOT)
    tensors = (torch.tensor(one, device=where) for one in [tree.tokens, tree.positions, *columns])
    return Pack(tree.mask(0, len(tree), where), *tensors)
