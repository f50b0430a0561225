"""The texts of a training run, with their vectors, and those that are kept aside to judge it."""

import hashlib
import random
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from kb_distill.classifying.classifier import Record
from kb_distill.core.files import write_whole
from kb_distill.core.progress import stage
from kb_distill.retrieval.encoders import Embedder

_MOST_UNSEEN, _AT_ONCE = 400, 256


class Texts:
    """A text is known by its row: first the examples, and then the pile, which is shuffled."""

    def __init__(self, record: Record, pile: list[str], scratch: Path) -> None:
        self.all, embedder = [*record.examples, *pile], Embedder(record.student)
        self.known = dict(enumerate(record.examples.values()))
        self.held = _held_back(self.known)
        self.shown = {row: label for row, label in self.known.items() if row not in self.held}
        # These are never learnt, so they show how the student meets new texts.
        self.unseen = [len(self.known) + n for n in range(min(len(pile) // 10, _MOST_UNSEEN))]
        self.prefix = embedder.query_prefix
        self.names = self.encode(embedder, [label.in_words for label in record.labels])

        digest = hashlib.sha256(repr((record, pile)).encode()).hexdigest()
        if not (path := scratch / f"{digest[:16]}.vectors").exists():
            for stale in scratch.glob("*.*"):  # of a run with other texts, labels or models
                stale.unlink()
            write_whole(path, save({"vectors": self.encode(embedder, self.all, "Embedding")}))
        self.vectors = load(path.read_bytes())["vectors"]

    def rows(self, *aside: Collection[int]) -> list[int]:
        return sorted({*range(len(self.all))}.difference(*aside))

    def encode(self, embedder: Embedder, texts: Sequence[str], doing: str = "Reading") -> Tensor:
        parts = []
        with stage(doing) if len(texts) > _AT_ONCE else nullcontext() as bar:
            for start in range(0, len(texts), _AT_ONCE):
                parts.append(embedder.encode(self.prefix, texts[start : start + _AT_ONCE]))
                if bar:
                    bar.advance((start + _AT_ONCE) / len(texts))
        return torch.cat(list(map(torch.from_numpy, parts)))


def _held_back(known: dict[int, int]) -> dict[int, int]:
    """Every fourth example of a label, from its second, so that even two serve."""
    seen: Counter[int] = Counter()
    held = {}
    for row in random.Random(0).sample(list(known), len(known)):
        seen[known[row]] += 1
        if seen[known[row]] % 4 == 2:
            held[row] = known[row]
    return held
