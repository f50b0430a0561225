"""Trains a short-lived student for each T and alpha on the stored labels. No teacher is loaded."""

import gc
import math
import random
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import Dataset

from kb_distill.answering.reader import ModelReader
from kb_distill.calibration.held_out import Trial, draw_trials, masked_search, run_trials
from kb_distill.core.errors import KBError
from kb_distill.core.progress import duration, say
from kb_distill.core.settings import Settings, parse_budget
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.hub import ModelRef, pin
from kb_distill.models.language_model import load_model
from kb_distill.pipeline.sweep import Candidate, judge
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.versions import checkpoint_folder, starter_folder
from kb_distill.text.prompting import Prompts
from kb_distill.training.examples import reading_examples
from kb_distill.training.lessons import book_lessons
from kb_distill.training.packing import group
from kb_distill.training.stepping import Stepper, load_student
from kb_distill.training.targets import Targets
from kb_distill.training.trainer import learning_rate, train

_TRAINING, _SLACK = 0.6, 0.1  # of each run's time; scoring has the rest
_FEWEST_STEPS = 8  # the warm-up alone takes as many
_TIMED_STEPS = 3


def tune(
    store: Store, candidates: Sequence[Candidate], seeds: int, settings: Settings, started: float
) -> dict[str, Any]:
    """`settings` gives the budget, which runs from `started`, the epochs, and any other student."""
    before_download = time.monotonic()
    named = ModelRef(settings.student) if settings.student else store.state.student
    (student,) = pin([named])
    end = started + time.monotonic() - before_download + parse_budget(settings.budget)
    folder, corpus = student.folder(), MaskedCorpus(store)
    tokenizer, lessons = ChatTokenizer(folder), book_lessons(corpus)
    retriever, prompts = Retriever(store), Prompts(store.folder / "prompts")
    teacher = store.state.teachers[0]
    start = starter_folder(store) if student.name == store.state.student.name else None
    examples = {
        t: reading_examples(lessons, prompts, Targets(tokenizer, teacher, t))
        for t in {candidate.temperature for candidate in candidates}
    }
    if not any(any(map(any, row)) for row in examples[1.0]["top_probs"]):
        raise KBError(
            "The pairs have no soft targets, so T and alpha would change nothing. "
            "Ingest with a teacher that gives log-probabilities."
        )
    trials = [trial for trial in draw_trials(corpus, 0) if trial.split == "calibration"]
    search = masked_search(retriever, corpus)
    runs = [(seed, candidate) for seed in range(seeds) for candidate in candidates]
    steps = _affordable_steps(folder, examples[1.0], settings, len(runs), end)
    slot = (1 - _SLACK) * (end - time.monotonic()) / len(runs)
    say(f"Plan: {len(runs)} students, of {steps} steps each.")

    # Among the checkpoints, so that an ingest or a purge clears what a killed run leaves.
    scratch = checkpoint_folder(store.folder) / "tuning"

    def run(seed: int, candidate: Candidate, deadline: float) -> list[Trial]:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        chosen = replace(settings, seed=seed, **vars(candidate))
        rows, checkpoint = examples[candidate.temperature], scratch / "checkpoint.pt"
        rate = learning_rate(from_starter=bool(start))
        train(
            student, start, rows, chosen, math.inf, checkpoint, scratch, most_steps=steps, rate=rate
        )
        gc.collect()
        reader = ModelReader(load_model(folder, scratch, scratch / "cache"), prompts.student)
        return run_trials("Scoring", trials, {"student": reader}, search, deadline)

    scores: dict[Candidate, list[list[float]]] = {candidate: [] for candidate in candidates}
    begun = time.monotonic()
    try:
        for number, (seed, candidate) in enumerate(runs):
            now = time.monotonic()
            if seed and candidate == candidates[0] and now + (now - begun) / seed > end:
                say(f"Training is slower than planned, so it stops after {seed} of {seeds} seeds.")
                seeds = seed
                break
            say(f"{number + 1} of {len(runs)}: {candidate.options}, seed {seed}")
            # The first run's time settles how many questions all of them are asked.
            trials = run(seed, candidate, end if number else time.monotonic() + slot)
            scores[candidate].append([trial.f1(trial.readings["student"]) for trial in trials])
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    common = {c: [row[: len(trials)] for row in table] for c, table in scores.items()}
    facts = {"student": student.name, "seeds": seeds, "steps": steps, "questions": len(trials)}
    return facts | judge(common)


def _affordable_steps(
    student: Path, examples: Dataset, settings: Settings, runs: int, end: float
) -> int:
    """From a few timed steps, since a deadline would give each run a different number."""
    groups = group(examples["group"], random.Random(0)) * settings.epochs
    if math.isinf(end):
        return len(groups)
    started = time.monotonic()
    stepper, times = Stepper(load_student(student), settings), [time.monotonic()]
    for indices in groups[:_TIMED_STEPS]:
        stepper.backward([[examples[index] for index in indices]])
        times.append(time.monotonic())
    loading, step = times[0] - started, (times[-1] - times[0]) / (len(times) - 1)
    steps = int((_TRAINING * (end - times[-1]) / runs - loading) / step)
    if steps < (fewest := min(_FEWEST_STEPS, len(groups))):
        short = runs * (loading + fewest * step) / _TRAINING - (end - times[-1])
        raise KBError(
            f"{settings.budget} is too short to train {runs} students: the least that would do is "
            f"{duration(short)} more. Give a larger --budget, fewer candidates or --seeds, or a "
            "smaller --student."
        )
    return min(steps, len(groups))
