"""Scores a classifier, and sets the limits at which it asks the teacher or gives no label."""

from collections import Counter
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from kb_distill.classifying.inputs import Label
from kb_distill.classifying.spreading import regression
from kb_distill.classifying.teacher import pooled

_MOST_THRESHOLD = 0.5  # unless the teacher proves its worth
_LEAST_GAIN = 3  # examples that it must put right, beyond those that it spoils
_REFUSED = 0.005  # of the texts that have a label, at most
_TORN = 0.4  # the runner-up's probability, over the winner's
_CONFUSED = 5


def baseline(vectors: Tensor, known: dict[int, int], names: Tensor) -> Tensor:
    """Weights for the untrained model: logistic regression on the examples, or the nearest name."""
    lacking = sorted({*range(len(names))} - {*known.values()})
    rows = torch.cat([vectors[list(known)], names[lacking]])
    targets = torch.eye(len(names))[[*known.values(), *lacking]]
    return F.pad(regression(rows, targets, slack=100) if known else 25 * names, (0, 0, 0, 1))


def head_of(weights: Tensor, vectors: Tensor, beliefs: Tensor) -> dict[str, Tensor]:
    """With the centre of each label's texts. "None" is learnt only if some text was thought so."""
    bias = torch.zeros(len(weights))
    bias[-1] = 0 if beliefs[:, -1].any() and weights[-1].any() else -1e4
    centres = F.normalize(beliefs[:, :-1].square().T @ vectors)
    return {"weights": weights.detach().cpu().contiguous(), "bias": bias, "centres": centres}


def least_fit(vectors: Tensor, centres: Tensor) -> float:
    """Below nearly all of these texts, and nearer the other labels' likeness than their own's."""
    likeness = vectors @ centres.T
    own = likeness.amax(1)
    return round(float(min(own.quantile(_REFUSED), (own.median() + likeness.mean()) / 2)), 4)


def threshold(usual: Tensor, tried: Sequence[tuple[Tensor, Tensor, int]]) -> float:
    """From the student's beliefs about `usual` texts, and those of held-back examples.

    The teacher takes hundreds of times as long, so by default it gets only a new low.
    Each of `tried` has the student's belief, the teacher's and the right label.
    """
    best = min(float(usual.amax(1).min()), _MOST_THRESHOLD)
    gain, most = 0, _LEAST_GAIN - 1
    for belief, said, label in sorted(tried, key=lambda trial: float(trial[0].max())):
        gain += int(pooled(belief, said).argmax() == label) - int(belief.argmax() == label)
        if gain > most:
            best, most = max(best, float(belief.max()) + 1e-4), gain
    return round(best, 4)


def confused(beliefs: Tensor, labels: Sequence[Label]) -> list[tuple[str, str, float]]:
    top, which = beliefs[:, :-1].topk(2)
    torn = Counter(map(tuple, which[top[:, 1] > _TORN * top[:, 0]].sort().values.tolist()))
    return [
        (labels[one].name, labels[other].name, round(100 * count / len(beliefs), 1))
        for (one, other), count in torn.most_common(_CONFUSED)
    ]
