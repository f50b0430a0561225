"""Soft labels for every text, from the labels' names and the few texts whose label is known.

A linear classifier gives each text a first guess, and label propagation then lets its nearest
neighbours outvote that. The last column of every table here is "none of them".
"""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

_SHARPNESS = 25.0  # logits for a cosine of 1
_NEIGHBOURS, _HOPS, _ROUNDS = 10, 20, 4
_MOST_SAY = 0.9  # of a text's neighbours, against its own guess
_EVEN_SAY = 12  # texts for each label, at which the two count the same
_TAUGHT = 0.5  # the weight of a teacher's label, against a person's


def regression(vectors: Tensor, targets: Tensor, slack: float) -> Tensor:
    """(labels, width) weights, by logistic regression. A row of `targets` sums to its weight."""
    weights = torch.zeros(targets.shape[1], vectors.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = F.cross_entropy(vectors @ weights.T, targets, reduction="sum")
        (total := total + weights.square().sum() / (2 * slack)).backward()
        return total

    optimiser.step(loss)
    return weights.detach()


class Pile:
    """The texts, each joined to its nearest neighbours. `texts` and `names` are unit vectors."""

    def __init__(self, texts: Tensor, names: Tensor) -> None:
        # What all texts share, or all names, tells no label from another.
        self._texts, self._names = (F.normalize(x - x.mean(0)) for x in (texts, names))
        each = len(texts) / len(names)
        self._say = min(_MOST_SAY, each / (each + _EVEN_SAY))
        count = min(_NEIGHBOURS, max(2, int(math.sqrt(each))), len(texts) - 1)
        nearest = [(part @ self._texts.T).topk(count + 1) for part in self._texts.split(1024)]
        likeness, others = (
            torch.cat(parts)[:, 1:].flatten() for parts in zip(*nearest, strict=True)
        )
        own = torch.arange(len(texts)).repeat_interleave(count)
        ends = torch.stack([torch.cat([own, others]), torch.cat([others, own])])
        strength = likeness.clamp_min(0.01).pow(3).repeat(2)
        strength /= torch.zeros(len(texts)).index_add_(0, ends[0], strength)[ends[0]]
        size = (len(texts), len(texts))
        self._links = torch.sparse_coo_tensor(
            ends, strength, size, check_invariants=True
        ).coalesce()

    def beliefs(self, known: dict[int, int], taught: dict[int, Tensor]) -> Tensor:
        """(texts, labels + 1). `known` has people's labels and `taught` soft ones, by text."""
        count = len(self._names)
        certain, given = torch.eye(count + 1), [*known, *taught]
        stated = torch.cat([certain[list(known.values())], *(p[None] for p in taught.values())])
        weight = torch.tensor([1.0] * len(known) + [_TAUGHT] * len(taught))[:, None]
        vectors = torch.cat([self._texts[given], self._names])
        targets = torch.cat([stated * weight, certain[:count]])
        centres = vectors[:0]
        for _ in range(_ROUNDS):
            # Each label's centre counts as one more example, which speaks as the texts do.
            rows = torch.cat([vectors, centres]), torch.cat([targets, certain[: len(centres)]])
            weights = regression(*rows, slack=10)
            logits = _SHARPNESS * self._texts @ weights.T / weights[:count].norm(dim=1).mean()
            if not targets[:, count].any():
                logits[:, count] = -torch.inf
            guesses = logits.softmax(1)
            guesses[given] = stated
            beliefs = self._spread(guesses)
            centres = F.normalize(beliefs[:, :count].square().T @ self._texts)
        beliefs[list(known)] = stated[: len(known)]
        return beliefs

    def most_telling(self, beliefs: Tensor, barred: set[int]) -> Iterator[int]:
        """Every other text: first those amid many doubtful ones, and unlike any before them."""
        first, second = beliefs.topk(2).values.T
        doubt = (1 - first + second)[:, None]
        worth = (self._links.T @ self._spread(doubt))[:, 0] + 1e-6
        worth[list(barred)] = 0
        covered = torch.zeros_like(worth)
        for _ in range(len(worth) - len(barred)):
            yield (best := int((worth * (1.01 - covered)).argmax()))
            worth[best] = 0
            covered = torch.maximum(covered, self._texts @ self._texts[best])

    def _spread(self, own: Tensor) -> Tensor:
        spread = own
        for _ in range(_HOPS):
            spread = torch.addmm(own, self._links, spread, beta=1 - self._say, alpha=self._say)
        return spread
