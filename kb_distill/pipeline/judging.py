"""Calibrates and scores a student, and decides whether it takes over."""

import math
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import cast

from kb_distill.answering.answerer import Answerer, student_reader, untrained
from kb_distill.answering.routing import Gate
from kb_distill.calibration import held_out
from kb_distill.calibration.held_out import Trial, run_trials
from kb_distill.calibration.threshold import calibrate
from kb_distill.core.errors import KBError
from kb_distill.core.policy import POLICY
from kb_distill.core.progress import say
from kb_distill.core.statistics import difference
from kb_distill.pipeline.plan import Run
from kb_distill.store import Store, versions
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.state import State, as_teachers
from kb_distill.store.versions import Calibration, Recipe, Training, Version


def judge_and_publish(
    run: Run, recipe: Recipe, draft: Path, training: Training, trials: list[Trial]
) -> None:
    store, state = run.store, run.store.state
    student = {"student": student_reader(store.folder, state.student, draft)}
    trials = run_trials("Calibrating", trials, student, run.search, run.plan.calibration)
    del student
    calibration = _calibration(state, trials)
    worse = _worse_than_active(run, training, trials)
    base = {"base": untrained(store.folder, state.student, run.prompts, run.corpus.masker)[0]}
    tests = [trial for trial in trials if trial.split == "test"]
    tests = run_trials("Scoring", tests, base, run.search, run.plan.end)

    standing, models = (
        store.standing_pairs(),
        as_teachers(state.teachers) | {"student": state.student},
    )
    version = Version(
        recipe=recipe,
        student=state.student,
        teacher=state.teachers[0],
        threshold=calibration.threshold,
        training=training | {"further_teachers": state.teachers[1:]},
        scorecard=held_out.scorecard(tests, Gate(calibration.shift, calibration.threshold)),
        calibration=calibration,
        documents=sorted({standing[pair][0] for pair in recipe.pairs if pair in standing}),
        licences={role: state.licences[ref.name] for role, ref in models.items()},
        created=versions.now(),
        policy=POLICY,
    )
    name = versions.publish(store, draft, version, active=not worse)
    if worse:
        say(f"{name} is kept, but not made active: {worse}. `kb-distill promote {name}` overrules.")


def recalibrate(store: Store, answerer: Answerer, state: State) -> str:
    """Publishes the active student again with a new threshold, and returns the version's name.

    `state` has the bound and the questions, which are remembered once they have served.
    """
    active = name, version = versions.find_version(store, None)
    corpus, seen = MaskedCorpus(store), versions.trained_chunks(store, version)
    drawn = held_out.draw_trials(corpus, 0, state.calibration_questions)
    trials = [trial for trial in drawn if trial.split == "calibration" and trial.chunk not in seen]
    if not trials:
        raise KBError(f"No pairs were held out from {name}. Give a file of your own questions.")
    readers = {
        "student": answerer.reader("student", active),
        "teacher": answerer.reader("teacher", active),
    }
    search = held_out.masked_search(answerer.retriever, corpus)
    calibration = _calibration(state, run_trials("Calibrating", trials, readers, search, math.inf))
    draft = versions.new_draft(store.folder)
    shutil.copytree(versions.version_folder(store.folder, name), draft)
    card = version.scorecard and version.scorecard.copy()
    for key in ("cascade", "student_share", "error", "error_interval") if card else ():
        cast(dict[str, object], card).pop(key, None)  # which were for the old threshold
    version = replace(
        version,
        threshold=calibration.threshold,
        calibration=calibration,
        scorecard=card,
        policy=POLICY,
        created=versions.now(),
    )
    store.update(max_error=state.max_error, calibration_questions=state.calibration_questions)
    return versions.publish(store, draft, version, active=True)


def _calibration(state: State, trials: list[Trial]) -> Calibration:
    """Never on the test split, which has to stay fit for scoring the result."""
    outcomes = held_out.outcomes(trial for trial in trials if trial.split == "calibration")
    return calibrate(
        outcomes, "questions" if state.calibration_questions else "pairs", state.max_error
    )


def _worse_than_active(run: Run, training: Training, trials: list[Trial]) -> str | None:
    """Why the active version should stay so. Never one that saw what the user has taken back."""
    store = run.store
    name, active = versions.active_version(store) or ("", None)
    if active is None or versions.is_outdated(store, active):
        return None
    if training["mask"] != active.training.get("mask"):
        return None
    if "closed_book" in training and "closed_book" not in active.training:
        return None
    seen = versions.trained_chunks(store, active)
    fair = [trial for trial in trials if trial.chunk not in seen]
    if not fair:
        return None
    folder = versions.version_folder(store.folder, name)
    readers = {"active": student_reader(store.folder, active.student, folder)}
    halfway = (time.monotonic() + run.plan.end) / 2
    return shortfall(
        run_trials("Comparing", fair, readers, run.search, halfway, active.policy), name
    )


def shortfall(trials: list[Trial], name: str) -> str | None:
    """By how much the new student trails the active one, if that is more than noise."""
    scores = [[t.agreement(t.readings[role]) for role in ("student", "active")] for t in trials]
    gain = difference([[new - old for new, old in scores]])
    if gain is None or gain["interval"][1] >= 0:
        return None
    low, high = gain["interval"]
    return (
        f"it scores {-gain['value']} below {name} (95% interval {-high} to {-low}) on "
        f"{len(trials)} questions that neither has seen"
    )
