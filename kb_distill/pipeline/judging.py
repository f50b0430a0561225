"""Calibrates and scores a student, and decides whether it takes over."""

import math
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import cast

from kb_distill.answering.answerer import Answerer, gate_of, student_reader, untrained
from kb_distill.answering.reader import Reader
from kb_distill.answering.routing import Gate
from kb_distill.calibration import held_out
from kb_distill.calibration.held_out import Trial, run_trials
from kb_distill.calibration.threshold import calibrate
from kb_distill.core.errors import KBError
from kb_distill.core.policy import Policy
from kb_distill.core.progress import say
from kb_distill.core.statistics import difference
from kb_distill.pipeline.plan import Run
from kb_distill.store import Store, versions
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.state import State, as_teachers
from kb_distill.store.versions import STARTER, Calibration, Recipe, Training, Version

_CARD = shutil.ignore_patterns("README.md")  # a starter's, which tells of its own threshold


def judge_and_publish(
    run: Run, recipe: Recipe, draft: Path, training: Training, trials: list[Trial]
) -> None:
    store, state, plan = run.store, run.store.state, run.plan
    student = {"student": student_reader(store.folder, state.student, draft)}
    trials = run_trials("Calibrating", trials, student, run.search, plan.calibration, run.policy)
    del student
    calibration = _calibration(store, state, trials, run.policy)
    worse = _worse_than_active(run, training, trials)
    tests = _before_training(run, [trial for trial in trials if trial.split == "test"])

    gate = Gate(calibration.shift, calibration.threshold, run.policy)
    standing, models = (
        store.standing_pairs(),
        as_teachers(state.teachers) | {"student": state.student},
    )
    inherited = run.starter.licences if run.starter else {}
    version = Version(
        recipe=recipe,
        student=state.student,
        teacher=state.teachers[0],
        threshold=calibration.threshold,
        training=training | {"further_teachers": state.teachers[1:]},
        scorecard=held_out.scorecard(tests, gate),
        calibration=calibration,
        documents=sorted({standing[pair][0] for pair in recipe.pairs if pair in standing}),
        licences=inherited | {role: state.licences[ref.name] for role, ref in models.items()},
        created=versions.now(),
        policy=run.policy,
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
    trials = run_trials("Calibrating", trials, readers, search, math.inf, version.policy)
    calibration = _calibration(store, state, trials, version.policy)
    draft = versions.new_draft(store.folder)
    shutil.copytree(versions.version_folder(store.folder, name), draft, ignore=_CARD)
    card = version.scorecard and version.scorecard.copy()
    for key in ("cascade", "student_share", "error", "error_interval") if card else ():
        cast(dict[str, object], card).pop(key, None)  # which were for the old threshold
    version = replace(
        version,
        threshold=calibration.threshold,
        calibration=calibration,
        scorecard=card,
        created=versions.now(),
    )
    store.update(max_error=state.max_error, calibration_questions=state.calibration_questions)
    return versions.publish(store, draft, version, active=True)


def _calibration(store: Store, state: State, trials: list[Trial], policy: Policy) -> Calibration:
    """Never on the test split, which has to stay fit for scoring the result."""
    outcomes = held_out.outcomes((t for t in trials if t.split == "calibration"), policy)
    source = "questions" if state.calibration_questions else "pairs"
    _, first = versions.starter(store) or ("", None)
    inherited = gate_of(first) if first and first.policy == policy else None
    return calibrate(outcomes, source, state.max_error, inherited)


def _before_training(run: Run, tests: list[Trial]) -> list[Trial]:
    """Adds the readings of the starter, or else of the base student."""
    kb, student = run.store.folder, run.store.state.student
    if tests and all(STARTER in trial.readings for trial in tests):
        return tests
    if folder := versions.starter_folder(run.store):
        readers: dict[str, Reader] = {STARTER: student_reader(kb, student, folder)}
    else:
        readers = {"base": untrained(kb, student, run.prompts, run.corpus.masker)[0]}
    return run_trials("Scoring", tests, readers, run.search, run.plan.end, run.policy)


def _worse_than_active(run: Run, training: Training, trials: list[Trial]) -> str | None:
    """Why the active version should stay so. Never one that saw what the user has taken back."""
    store = run.store
    name, active = versions.active_version(store) or ("", None)
    if active is None or ("closed_book" in training and "closed_book" not in active.training):
        return None
    masked_otherwise = active.recipe.pairs and training["mask"] != active.training.get("mask")
    if masked_otherwise or versions.is_outdated(store, active):
        name, active = versions.starter(store) or ("", None)
    if active is None:
        return None
    seen = versions.trained_chunks(store, active)
    fair = [trial for trial in trials if trial.chunk not in seen]
    if fair:
        # The starter's readings serve the scorecard too; any other leaves time for that.
        end = run.plan.end if name == STARTER else (time.monotonic() + run.plan.end) / 2
        folder = versions.version_folder(store.folder, name)
        readers = {name: student_reader(store.folder, active.student, folder)}
        fair = run_trials("Comparing", fair, readers, run.search, end, active.policy)
    # What people corrected is worth having even where the teacher's questions do not show it.
    corrected = any(pair.by_people for pair in store.pairs())
    reason = shortfall(fair, name, must_gain=name == STARTER and not corrected)
    if reason and name == STARTER:
        versions.activate(store, STARTER)
    return reason


def shortfall(trials: list[Trial], name: str, *, must_gain: bool = False) -> str | None:
    """Why it does not replace `name`: a loss beyond noise, or with `must_gain` no such gain."""
    scores = [[t.agreement(t.readings[role]) for role in ("student", name)] for t in trials]
    gain = difference([[new - old for new, old in scores]])
    other = f"the {name}" if name == STARTER else name
    if gain is None:
        return f"no question was held out to compare it with {other}" if must_gain else None
    low, high = gain["interval"]
    if low > 0 or (high >= 0 and not must_gain):
        return None
    return (
        f"it scores {gain['value']:+} against {other} (95% interval {low} to {high}) on "
        f"{len(trials)} questions that neither has seen"
    )
