"""Marks the sentences that answer, by the attention that the student pays them.

As it begins an answer, some of a trained reader's heads look at the evidence. A logistic regression
on all of them, the marker, finds which. So the pass that reads the passage also scores it.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.text.sentences import Span

MARKER = "marker.safetensors"  # beside the adapter whose attention it reads
_FAINTEST = -6.0  # nats, behind the sentence to which a head pays most


class Mark(NamedTuple):
    start: int
    end: int
    probability: float  # that this sentence belongs in the reply


Marks = Mapping[Chunk, Sequence[Mark]]  # for one query


def features(
    attention: Tensor, ends: Sequence[int], sentences: Sequence[Span], silent: float
) -> Tensor:
    """(sentences, heads + 3), from (heads, tokens) and where each token ends in the passage.

    The last three are a sentence's length, the odds that the passage does not answer, and 1.
    """
    places, (starts, stops) = torch.tensor(ends), torch.tensor(sentences).T[:, :, None]
    inside = ((starts < places) & (places <= stops)).float()
    paid = (inside @ attention.T).clamp_min(1e-7).log()
    length = inside.sum(1, keepdim=True).clamp_min(1).log()
    whole = torch.tensor([torch.tensor(silent).logit(1e-3), 1.0]).expand(len(paid), 2)
    return torch.cat([(paid - paid.amax(0)).clamp_min(_FAINTEST), length, whole], dim=1)


def read_marker(folder: Path) -> Tensor | None:
    """None for a student that has none."""
    try:
        return load_file(folder / MARKER)["weights"] if (folder / MARKER).exists() else None
    except (OSError, KeyError, SafetensorError) as error:
        raise KBError(f"Cannot read {folder / MARKER}: {error}. Restore it from a copy.") from error


def write_marker(folder: Path, weights: Tensor) -> None:
    (folder / MARKER).write_bytes(save({"weights": weights}))
