"""How much better a method is than its control, over seeds that the two share."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy import stats


@dataclass(frozen=True)
class Gain:
    """Differences in points of accuracy. One seed gives no interval."""

    per_seed: list[float]
    mean: float
    interval_95: tuple[float, float] | None

    def __str__(self) -> str:
        if self.interval_95 is None:
            return f"{self.mean:+.2f} points (one seed, so no interval)"
        low, high = self.interval_95
        return (
            f"{self.mean:+.2f} points "
            f"(95% interval {low:+.2f} to {high:+.2f}, {len(self.per_seed)} seeds)"
        )


def paired_gain(method: Sequence[float], control: Sequence[float]) -> Gain:
    """Return the mean of method − control, with its 95% t-interval."""
    differences = [ours - theirs for ours, theirs in zip(method, control, strict=True)]
    seeds, mean = len(differences), statistics.fmean(differences)
    if seeds == 1:
        return Gain(differences, mean, None)
    standard_error = statistics.stdev(differences) / math.sqrt(seeds)
    margin = float(stats.t.ppf(0.975, seeds - 1)) * standard_error
    return Gain(differences, mean, (mean - margin, mean + margin))
