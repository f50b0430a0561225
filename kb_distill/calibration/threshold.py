"""Turns a student's held-out answers into a confidence scale, a threshold and an error rate."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from scipy.optimize import brentq
from scipy.special import expit, logit

from kb_distill.answering.routing import Gate
from kb_distill.core.statistics import RISK, rate_interval, upper_bound
from kb_distill.store.versions import Calibration
from kb_distill.text.squad import RIGHT

# What sets teacher-written pairs apart from people's questions.
HOME_ADVANTAGE = 0.1  # the F1 that the teacher gains from being scored against its own answers
BREAK_EVEN = 0.7  # the confidence below which the teacher does better on people's questions

_FEWEST_KEPT = 5  # answers; fewer prove nothing
# The bound of `max_error` is tried at these log-odds only. They are fixed before any answer is
# seen, so splitting the risk among them keeps it valid.
_CUTS = (0.0, 0.75, 1.5, 2.25)


@dataclass(frozen=True)
class Outcome:
    log_odds: float  # the student's reading's
    student: float  # its agreement with the right answer
    teacher: float
    passage: int | None = None  # the chunk that it is about


def calibrate(
    outcomes: Sequence[Outcome], source: str, max_error: float | None, starter: Gate | None = None
) -> Calibration:
    """`starter` is the gate of the one that the student began from, set on people's questions."""
    on_pairs, before = source != "questions", starter.shift if starter else 0.0
    ranked = sorted((o for o in outcomes if o.log_odds > -math.inf), key=lambda o: -o.log_odds)
    shift = _fit_shift(ranked, before)
    if on_pairs:  # doing well on them may only mean that it has learnt the teacher's ways
        shift = min(shift, before)
    if max_error is None and on_pairs and starter and starter.threshold:
        cut, reason = logit(starter.threshold) - shift, None
    elif max_error is None:
        floor = math.log(BREAK_EVEN / (1 - BREAK_EVEN)) - shift if on_pairs else -math.inf
        cut, reason = _free_cut(ranked, floor, HOME_ADVANTAGE * on_pairs)
    else:
        cut, reason = _bounded_cut(outcomes, max_error)
    kept = [outcome for outcome in ranked if cut is not None and outcome.log_odds >= cut]
    wrong = _wrong(kept)
    return Calibration(
        source=source,
        questions=len(outcomes),
        shift=shift,
        # A hair lower, so that rounding cannot shut out the answer that set it.
        threshold=None if cut is None else float(expit(cut + shift)) - 1e-9,
        share=round(100 * len(kept) / max(len(outcomes), 1), 1),
        error=round(100 * wrong / len(kept), 1) if kept else None,
        error_interval=rate_interval(wrong, len(kept)) if kept else None,
        max_error=max_error,
        reason=reason,
        confidence=float(expit([o.log_odds + shift for o in outcomes]).mean()) if ranked else None,
    )


def _fit_shift(outcomes: Sequence[Outcome], mean: float) -> float:
    """The likeliest shift under a unit normal prior, which steadies it when answers are few."""

    def slope(shift: float) -> float:
        surplus = sum((o.student >= RIGHT) - expit(o.log_odds + shift) for o in outcomes)
        return float(surplus - (shift - mean))

    reach = len(outcomes) + 1
    return float(brentq(slope, mean - reach, mean + reach))


def _free_cut(
    ranked: Sequence[Outcome], floor: float, advantage: float
) -> tuple[float | None, str | None]:
    """The lowest log-odds from which the student's answers add up to the teacher's."""
    sure = [outcome for outcome in ranked if outcome.log_odds >= floor]
    if len(sure) < _FEWEST_KEPT:
        right = len(ranked) - _wrong(ranked)
        return None, (
            f"of its held-out answers {right} were right and {len(sure)} confident, too few"
        )
    cut, lead = None, 0.0
    for number, outcome in enumerate(sure, 1):
        lead += outcome.student - outcome.teacher + advantage
        tied = number < len(sure) and sure[number].log_odds == outcome.log_odds
        if lead >= 0 and number >= _FEWEST_KEPT and not tied:
            cut = floor if number == len(sure) and floor > -math.inf else outcome.log_odds
    if cut is None:
        return None, ("even its surest held-out answers were worse than the teacher's")
    return cut, None


def _bounded_cut(outcomes: Sequence[Outcome], max_error: float) -> tuple[float | None, str | None]:
    """The lowest cut whose error rate is at most `max_error`, with 95% confidence.

    Questions about one passage tend to go wrong together, so between them they count as one.
    """
    risk, needs = RISK / len(_CUTS), []
    sizes = Counter(outcome.passage for outcome in outcomes)

    def weight(some: Iterable[Outcome]) -> float:
        return sum(1 if o.passage is None else 1 / sizes[o.passage] for o in some)

    for cut in _CUTS:
        above = [outcome for outcome in outcomes if outcome.log_odds >= cut]
        kept, wrong = weight(above), weight(o for o in above if o.student < RIGHT)
        if kept and upper_bound(wrong, kept, risk) <= max_error:
            return cut, None
        if kept and wrong / kept < max_error:
            times = (1.05**step for step in count(1))
            enough = next(n for n in times if upper_bound(wrong * n, kept * n, risk) <= max_error)
            needs.append(math.ceil(len(outcomes) * (enough - 1)))
    if needs:
        return None, (
            f"{len(outcomes)} held-out questions are too few to prove an error rate of at most "
            f"{max_error:.0%}. At the rate so far it needs about {min(needs)} more"
        )
    return None, f"even its surest held-out answers were not right {1 - max_error:.0%} of the time"


def _wrong(outcomes: Sequence[Outcome]) -> int:
    return sum(outcome.student < RIGHT for outcome in outcomes)
