"""What `tune` tries, and how it tells a winner from noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from kb_distill.core.errors import KBError
from kb_distill.core.settings import Settings
from kb_distill.core.statistics import RISK, difference


@dataclass(frozen=True)
class Candidate:
    alpha: float
    temperature: float

    @property
    def options(self) -> str:
        return f"--alpha {self.alpha:g} --temperature {self.temperature:g}"


HARD = Candidate(1.0, 1.0)  # the control; at alpha 1, T has no effect


def candidates(alphas: Sequence[float], temperatures: Sequence[float]) -> list[Candidate]:
    """The control, then every combination."""
    grid = [Candidate(alpha, temperature) for temperature in temperatures for alpha in alphas]
    for candidate in grid:
        Settings(alpha=candidate.alpha, temperature=candidate.temperature)
    if not (soft := [candidate for candidate in grid if candidate.alpha < 1]):
        raise KBError("Hard labels are always tried. Give an alpha below 1 to compare them with.")
    return list(dict.fromkeys([HARD, *soft]))


def judge(scores: Mapping[Candidate, Sequence[Sequence[float]]]) -> dict[str, Any]:
    """`scores` has each candidate's F1 as (seeds, questions).

    The risk is split among the comparisons, or a large enough sweep would always find a winner.
    """
    rows: dict[Candidate, dict[str, Any]] = {}
    for candidate, table in scores.items():
        gains = np.subtract(table, scores[HARD]).tolist()
        rows[candidate] = {
            **vars(candidate),
            "f1": round(100 * fmean(map(fmean, table)), 1),
            "f1_by_seed": [round(100 * fmean(seed), 1) for seed in table],
            "gain": None if candidate == HARD else difference(gains, RISK / (len(scores) - 1)),
        }
    soft = {candidate: row["gain"] for candidate, row in rows.items() if row["gain"]}
    ahead = [candidate for candidate, gain in soft.items() if gain["interval"][0] > 0]
    winner = max(ahead, key=lambda candidate: soft[candidate]["value"], default=None)
    if all(gain["interval"][1] < 0 for gain in soft.values()):
        winner = HARD
    return {"candidates": list(rows.values()), "options": winner.options if winner else None}
