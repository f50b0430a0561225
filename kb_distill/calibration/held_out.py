"""Tries the models on questions that training never saw, for the threshold and the scorecard."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import cast

from kb_distill.answering.choosing import Reading, read
from kb_distill.answering.evidence import Search
from kb_distill.answering.reader import Reader, SilentIfFiltered
from kb_distill.answering.routing import Gate, Verdict, cascade, may_stand_alone
from kb_distill.calibration.threshold import Outcome
from kb_distill.core.policy import POLICY, Policy
from kb_distill.core.progress import stage
from kb_distill.core.results import Scorecard
from kb_distill.core.statistics import difference, rate_interval
from kb_distill.retrieval.search import Hit, Retriever
from kb_distill.store.masked import MaskedCorpus
from kb_distill.text.matching import agreement
from kb_distill.text.squad import RIGHT, best_f1

MOST = {"calibration": 200, "test": 80}
_AT_LEAST = 12  # trials, even past the deadline: a verdict on fewer would be chance


@dataclass
class Trial:
    """A question with known answers, put through the same retrieval as a user's."""

    question: str
    answers: Sequence[str]  # none if it is unanswerable
    chunk: int | None = None  # for a pair
    split: str | None = None
    hits: list[Hit] = field(default_factory=list)
    readings: dict[str, Reading] = field(default_factory=dict)

    def f1(self, reading: Reading | None) -> float:
        return best_f1(reading.answer if reading else None, self.answers)

    def agreement(self, reading: Reading) -> float:
        """For decisions, where F1 would take `-l` for `-a`."""
        return max((agreement(reading.answer, gold) for gold in self.answers), default=0.0)

    def verdict(self, gate: Gate) -> Verdict:
        student, teacher = (partial(self.readings.__getitem__, r) for r in ("student", "teacher"))
        return cascade(self.hits, student, teacher, gate)


def draw_trials(
    corpus: MaskedCorpus, seed: int, own: Sequence[tuple[str, list[str]]] = ()
) -> list[Trial]:
    """Held-out pairs, in an order of which every beginning has both splits and many chunks.

    A few questions on one chunk come together, so that its passage is read once. The user's `own`
    questions and answers, if any, take the place of the calibration pairs.
    """
    rng, mask = random.Random(seed), corpus.masker.mask
    every = [Trial(p.question, [p.answer], p.chunk, p.split) for p in corpus.pairs() if p.is_phrase]
    placed = []
    for split, most in MOST.items():
        held_out = [trial for trial in every if trial.split == split]
        drawn = sorted(rng.sample(held_out, min(len(held_out), most)), key=lambda t: t.chunk or 0)
        if own and split == "calibration":
            drawn = [Trial(mask(q), list(map(mask, answers)), None, split) for q, answers in own]
        runs = [drawn[start : start + 3] for start in range(0, len(drawn), 3)]
        rng.shuffle(runs)
        placed += [(index / len(runs), run) for index, run in enumerate(runs)]
    placed.sort(key=lambda item: item[0])
    return [trial for _, run in placed for trial in run]


def masked_search(retriever: Retriever, corpus: MaskedCorpus) -> Search:
    """Pairs hold stand-ins, so they are tried on passages that hold the same."""

    def masked(hit: Hit) -> Hit:
        around = {place: corpus.chunk(chunk.id) for place, chunk in hit.around.items()}
        return replace(hit, chunk=corpus.chunk(hit.chunk.id), around=around)

    return lambda question, k: list(map(masked, retriever.search(question, k)))


def run_trials(
    name: str,
    trials: Sequence[Trial],
    readers: Mapping[str, Reader],
    search: Search,
    deadline: float,
    policy: Policy = POLICY,
) -> list[Trial]:
    """Returns those trials that every reader had time for."""
    done: list[Trial] = []
    with stage(name, deadline) as bar:
        for trial in trials:
            if len(done) >= _AT_LEAST and not bar.has_time():
                break
            trial.hits = trial.hits or search(trial.question, policy.passages)
            for role in readers.keys() - trial.readings.keys():
                trial.readings[role] = read(
                    SilentIfFiltered(readers[role]), trial.question, trial.hits, policy
                )
            done.append(trial)
            bar.advance(len(done) / len(trials), f"{len(done)} questions")
    return done


def outcomes(trials: Iterable[Trial], policy: Policy) -> list[Outcome]:
    """An answer that the student would pass on at any threshold has no odds."""
    return [
        Outcome(
            odds,
            trial.agreement(student),
            trial.agreement(trial.readings.get("teacher", student)),
            trial.chunk or trial.hits[0].chunk.id,
        )
        for trial in trials
        for student in [trial.readings["student"]]
        for odds in [
            student.log_odds if may_stand_alone(student, trial.hits, policy) else -math.inf
        ]
    ]


def mean_f1(trials: Sequence[Trial], role: str) -> float:
    return round(100 * fmean(trial.f1(trial.readings[role]) for trial in trials), 1)


def scorecard(trials: Sequence[Trial], gate: Gate) -> Scorecard | None:
    """F1 by route, the student's share and its unaided error, in percent; None without trials."""
    if not trials:
        return None
    scored = [(trial.f1(v.reading), v) for trial in trials for v in [trial.verdict(gate)]]
    unaided = [score for score, verdict in scored if verdict.reading and not verdict.escalated]
    before = "starter" if "starter" in trials[0].readings else "base"
    gains = [t.f1(t.readings["student"]) - t.f1(t.readings[before]) for t in trials]
    wrong = sum(score < RIGHT for score in unaided)
    return {
        "questions": len(trials),
        **cast(Scorecard, {r: mean_f1(trials, r) for r in (before, "student", "teacher")}),
        "gain": difference([gains]),
        "cascade": round(100 * fmean(score for score, _ in scored), 1),
        "student_share": round(100 * len(unaided) / len(trials), 1),
        "error": round(100 * wrong / len(unaided), 1) if unaided else None,
        "error_interval": rate_interval(wrong, len(unaided)) if unaided else None,
    }
