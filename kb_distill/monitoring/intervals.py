"""Rates with 95% intervals, in percent."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

Z = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def rate(share: float, total: float) -> Estimate:
    """Wilson's interval, which `status` can afford: it needs no scipy."""
    pull = Z * Z / total
    centre = (share + pull / 2) / (1 + pull)
    reach = Z * math.sqrt(share * (1 - share) / total + pull / total / 4) / (1 + pull)
    return Estimate(*(round(100 * x, 1) for x in (share, max(0, centre - reach), centre + reach)))


def clustered_rate(outcomes: Iterable[tuple[str | None, bool]]) -> Estimate | None:
    """From (visitor, outcome). One visitor's outcomes are alike, so they count for less.

    The effective size is Korn and Graubard's, and never below one for each visitor.
    """
    from scipy.special import stdtrit

    groups: defaultdict[str | None, list[bool]] = defaultdict(list)
    for visitor, outcome in outcomes:
        groups[visitor].append(outcome)
    if not groups:
        return None
    visitors, total = len(groups), sum(map(len, groups.values()))
    share = sum(map(sum, groups.values())) / total
    if visitors == 1 or share in (0, 1):
        return rate(share, visitors)
    scatter = sum((sum(group) - share * len(group)) ** 2 for group in groups.values())
    variance = scatter * visitors / (visitors - 1) / total**2
    size = min(share * (1 - share) / variance, total) if variance else total
    return rate(share, max(visitors, size * (Z / float(stdtrit(visitors - 1, 0.975))) ** 2))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first` less `second`, by Newcombe's method."""
    gap = first.value - second.value
    low = gap - math.hypot(first.value - first.low, second.high - second.value)
    high = gap + math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(round(gap, 1), round(low, 1), round(high, 1))
