"""The end of an ingest: calibrates and scores the new student, and decides if it takes over."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kb_distill import versions
from kb_distill.answering.answerer import student_reader
from kb_distill.answering.routing import Gate
from kb_distill.evaluation import held_out
from kb_distill.evaluation.calibration import calibrate
from kb_distill.evaluation.held_out import Trial, run_trials
from kb_distill.models.hub import ModelRef
from kb_distill.models.roles import as_teachers
from kb_distill.progress import say
from kb_distill.run import Run
from kb_distill.teachers import untrained
from kb_distill.training.recipe import Recipe
from kb_distill.versions import Version


def judge_and_publish(
    run: Run, recipe: Recipe, draft: Path, training: dict[str, Any], trials: list[Trial]
) -> None:
    store = run.store
    student = {"student": student_reader(store.folder, run.student, draft)}
    trials = run_trials("Calibrating", trials, student, run.search, run.plan.calibration)
    del student
    outcomes = held_out.outcomes(trial for trial in trials if trial.split == "calibration")
    calibration = calibrate(outcomes, "pairs", store.get("max_error"))
    worse = _worse_than_active(run, training, trials)
    base = {"base": untrained(store.folder, run.student, run.prompts, run.material.masker)[0]}
    tests = [trial for trial in trials if trial.split == "test"]
    tests = run_trials("Scoring", tests, base, run.search, run.plan.end)

    standing, licences = store.standing_pairs(), store.get("licences")
    models = as_teachers(run.teachers) | {"student": run.student}
    version = Version(
        recipe=asdict(recipe),
        student=asdict(run.student),
        teacher=asdict(run.teachers[0]),
        threshold=calibration.threshold,
        training=training | {"further_teachers": list(map(asdict, run.teachers[1:]))},
        scorecard=held_out.scorecard(tests, Gate(calibration.shift, calibration.threshold)),
        calibration=asdict(calibration),
        documents=sorted({standing[pair][0] for pair in recipe.pairs if pair in standing}),
        licences={role: licences[ref.name] for role, ref in models.items()},
        created=versions.now(),
    )
    name = versions.publish(store, draft, version, active=not worse)
    if worse:
        say(f"{name} is kept, but not made active: {worse}. `kb-distill promote {name}` overrules.")


def _worse_than_active(run: Run, training: dict[str, Any], trials: list[Trial]) -> str | None:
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
    readers = {"active": student_reader(store.folder, ModelRef(**active.student), folder)}
    halfway = (time.monotonic() + run.plan.end) / 2
    fair = run_trials("Comparing", fair, readers, run.search, halfway)
    new, old = (held_out.mean_f1(fair, role) for role in ("student", "active"))
    verdict = f"it scores {new} F1 and {name} {old} on {len(fair)} pairs that neither has seen"
    return verdict if new < old else None
