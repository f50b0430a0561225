"""Tries the models on pairs that training never saw, for the threshold and the scorecard."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

from kb_distill.answering.reader import PASSAGES, Reader, Reading
from kb_distill.answering.routing import cascade
from kb_distill.evaluation.measures import RIGHT, f1
from kb_distill.progress import stage
from kb_distill.retrieval.search import Hit, Retriever
from kb_distill.store import Pair

MOST = {"calibration": 150, "test": 60}
AGREEMENT = 0.85  # how often the answers that the student keeps must be right
_ENOUGH = 10  # answers


@dataclass
class Trial:
    """A held-out question, put through the same retrieval as a user's."""

    pair: Pair
    hits: list[Hit] = field(default_factory=list)
    readings: dict[str, Reading] = field(default_factory=dict)

    def f1(self, reading: Reading | None) -> float:
        return f1(reading.answer if reading else None, self.pair.answer)


def draw_trials(pairs: Sequence[Pair], split: str, seed: int) -> list[Trial]:
    """Shuffled, so that those done before a deadline are a fair sample."""
    held_out = [pair for pair in pairs if pair.split == split]
    count = min(len(held_out), MOST[split])
    return [Trial(pair) for pair in random.Random(seed).sample(held_out, count)]


def run_trials(
    name: str,
    trials: Sequence[Trial],
    readers: dict[str, Reader],
    retriever: Retriever,
    deadline: float,
) -> list[Trial]:
    """Returns those trials that every reader had time for."""
    done = []
    with stage(name, deadline) as bar:
        for trial in trials:
            if not bar.has_time():
                break
            trial.hits = trial.hits or retriever.search(trial.pair.question, PASSAGES)
            for role, reader in readers.items():
                trial.readings[role] = reader.read(trial.pair.question, trial.hits)
            done.append(trial)
            bar.advance(len(done) / len(trials), f"{len(done)} questions")
    return done


def choose_threshold(outcomes: Sequence[tuple[float, bool]]) -> float | None:
    """The lowest confidence above which the student is right often enough; None if there is none.

    `outcomes` are (confidence, right). The rate counts one extra right and one extra wrong answer,
    so that a lucky few prove nothing. A short book holds out too few pairs to outweigh those two,
    so failing that, the student keeps only its surest few, if their plain rate is enough.
    """
    ranked = sorted((outcome for outcome in outcomes if outcome[0] > 0), reverse=True)
    cautious, plain, right = None, None, 0
    for count, (confidence, is_right) in enumerate(ranked, 1):
        right += is_right
        if not is_right or (count < len(ranked) and ranked[count][0] == confidence):
            continue
        if (right + 1) / (count + 2) >= AGREEMENT:
            cautious = confidence
        if plain is None and count >= _ENOUGH and right / count >= AGREEMENT:
            plain = confidence
    return cautious or plain


def calibrate(trials: Sequence[Trial]) -> float | None:
    readings = [(trial, trial.readings["student"]) for trial in trials]
    return choose_threshold([(r.confidence, trial.f1(r) >= RIGHT) for trial, r in readings])


def scorecard(trials: Sequence[Trial], threshold: float | None) -> dict[str, Any] | None:
    """F1 by route and the student's share, in percent; None without any trial."""
    if not trials:
        return None
    card: dict[str, Any] = {"questions": len(trials)}
    for role in ("base", "student", "teacher"):
        card[role] = round(100 * fmean(trial.f1(trial.readings[role]) for trial in trials), 1)
    verdicts = [
        cascade(
            trial.hits,
            partial(trial.readings.__getitem__, "student"),
            partial(trial.readings.__getitem__, "teacher"),
            threshold,
        )
        for trial in trials
    ]
    scores = [trial.f1(verdict.reading) for trial, verdict in zip(trials, verdicts, strict=True)]
    card["cascade"] = round(100 * fmean(scores), 1)
    card["student_share"] = round(100 * fmean(not verdict.escalated for verdict in verdicts), 1)
    return card
