"""Percentages with 95% intervals. Without data, there is none."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import beta, rankdata, t

from kb_distill.core.results import Figure

RISK = 0.05


def rate_interval(hits: float, total: int) -> tuple[float, float]:
    """The Clopper-Pearson 95% interval, in percent."""
    low, high = 1 - upper_bound(total - hits, total, RISK / 2), upper_bound(hits, total, RISK / 2)
    return round(100 * low, 1), round(100 * high, 1)


def upper_bound(hits: float, total: float, risk: float) -> float:
    return 1.0 if hits >= total else float(beta.ppf(1 - risk, hits + 1, total - hits))


def rate(scores: Iterable[float]) -> Figure | None:
    """The mean of scores from 0 to 1.

    Scores of only 0 and 1 vary the most, so their interval serves for F1 too. Unlike a bootstrap's,
    it does not shrink to nothing when a few answers are all right.
    """
    values = list(scores)
    if not values:
        return None
    total, count = sum(values), len(values)
    interval = list(rate_interval(total, count))
    return {"value": round(100 * total / count, 1), "interval": interval, "of": count}


def difference(gains: Sequence[Sequence[float]], risk: float = RISK) -> Figure | None:
    """The mean of paired differences, given as (seeds, questions), with Welch's interval.

    The variance among questions and that among seeds are added.
    """
    table = np.array(gains, dtype=float)
    seeds, questions = table.shape
    if not questions:
        return None
    mean, reach = float(table.mean()), math.inf
    if questions > 1:
        samples = [table.mean(0), table.mean(1)] if seeds > 1 else [table[0]]
        parts = [(sample.var(ddof=1) / len(sample), len(sample) - 1) for sample in samples]
        variance = sum(part for part, _ in parts)
        if variance > 1e-12:
            freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
            reach = float(t.ppf(1 - risk / 2, freedom) * math.sqrt(variance))
        else:  # no spread was seen, but this share of questions could differ and be missed
            reach = 1 - risk ** (1 / questions)
    interval = [round(100 * max(mean - reach, -1), 1), round(100 * min(mean + reach, 1), 1)]
    return {"value": round(100 * mean, 1), "interval": interval, "of": questions}


def auroc(confidences: Sequence[float], right: Sequence[bool]) -> float | None:
    """The chance that a right answer is surer than a wrong one; None without both."""
    good, bad = sum(right), len(right) - sum(right)
    if not good or not bad:
        return None
    ranks = rankdata(confidences)[np.array(right)]
    return round(float(ranks.sum() - good * (good + 1) / 2) / (good * bad), 3)
