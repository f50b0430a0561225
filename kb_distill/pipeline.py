"""`ingest`, from top to bottom: index, label, train, calibrate, score, publish."""

import gc
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kb_distill import versions
from kb_distill.answering.answerer import student_reader, untrained_reader
from kb_distill.answering.reader import ModelReader
from kb_distill.answering.routing import Gate
from kb_distill.evaluation import held_out
from kb_distill.evaluation.calibration import calibrate
from kb_distill.evaluation.held_out import Trial, run_trials
from kb_distill.material import Material
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.plan import Plan
from kb_distill.progress import say
from kb_distill.prompting import STUDENT_FILES, TEACHER_FILES, Prompts
from kb_distill.retrieval.search import Hit, Retriever
from kb_distill.settings import Settings
from kb_distill.store import Store
from kb_distill.teaching.labelling import drop_outdated, label, require_pairs, unlabelled
from kb_distill.teaching.rewording import reword
from kb_distill.teaching.teacher import Teacher
from kb_distill.training.examples import reading_examples, recall_examples
from kb_distill.training.recipe import Recipe, recipe_for
from kb_distill.training.trainer import train
from kb_distill.versions import Version

_RECALL_PASSES = 3  # times the epochs: a fact takes more repetition than a skill


@dataclass
class _Run:
    """What the stages share."""

    store: Store
    settings: Settings
    prompts: Prompts
    material: Material
    teacher: ModelRef
    student: ModelRef
    plan: Plan
    retriever: Retriever

    @property
    def search(self) -> Callable[[str], list[Hit]]:
        return held_out.masked_search(self.retriever, self.material)


def distil(store: Store, settings: Settings, prompts: Prompts, end: float) -> None:
    """Runs whatever is left to do after the index, by `end` on the clock of `time.monotonic`."""
    teacher, student = (ModelRef(**store.get(role)) for role in ("teacher", "student"))
    store.set(labeller=f"{teacher.key} {prompts.fingerprint(TEACHER_FILES)}")
    material = Material(store)
    drop_outdated(store, material, prompts)

    recipe = recipe_for(store, prompts, settings)
    # More pairs would void the checkpoint, so interrupted training is finished first.
    chunks = 0 if _checkpoint(store, recipe).exists() else len(unlabelled(store))
    if not chunks and _already_trained(store, recipe):
        return
    plan = Plan.until(end, chunks, closed_book=bool(store.get("closed_book")))
    say(plan.describe())
    run = _Run(store, settings, prompts, material, teacher, student, plan, Retriever(store))

    trials = _teach(run)
    gc.collect()  # the teacher's memory is needed for training
    recipe = recipe_for(store, prompts, settings)
    if _already_trained(store, recipe):
        return
    draft = versions.new_draft(store.folder)
    training = _train(run, recipe, draft)
    gc.collect()
    _judge_and_publish(run, recipe, draft, training, trials)
    shutil.rmtree(versions.checkpoint_folder(store.folder))


def _teach(run: _Run) -> list[Trial]:
    """All that needs the teacher, so that it and the student are never in memory together."""
    say(f"Loading {run.teacher.name} ...")
    model, seed = load_model(run.teacher.folder()), run.settings.seed
    if run.plan.unlabelled:
        label(run.store, run.material, Teacher(model, run.prompts), run.plan.labelling, seed)
    require_pairs(run.store)
    if run.store.get("closed_book"):
        reword(run.store, run.material, model, run.prompts, run.plan.rewording, seed)
    readers = {"teacher": ModelReader(model, run.prompts.answer)}
    trials = held_out.draw_trials(run.material, seed)
    return run_trials("Testing", trials, readers, run.search, run.plan.teacher_scoring)


def _train(run: _Run, recipe: Recipe, draft: Path) -> dict[str, Any]:
    store, settings, folder = run.store, run.settings, run.student.folder()
    tokenizer, pairs = ChatTokenizer(folder), run.material.pairs(soft_targets=True)
    if any(pair.soft_targets and pair.tokenizer != tokenizer.fingerprint for pair in pairs):
        say("The two models' tokenizers differ, so training uses no soft targets.")
    run.prompts.save(STUDENT_FILES, draft / "prompts")
    checkpoint, deadline = _checkpoint(store, recipe), run.plan.training
    checkpoint.parent.mkdir(exist_ok=True)
    # Building on the active student keeps a short rerun from replacing it with a weaker one.
    active = versions.active_version(store)
    extends = active and recipe.extends(Recipe(**active[1].recipe))
    start = versions.version_folder(store.folder, active[0]) if active and extends else None

    closed_book = store.get("closed_book")
    examples = reading_examples(
        pairs, run.material.chunk, run.retriever, run.prompts, tokenizer, settings.temperature
    )
    first = (2 * time.monotonic() + deadline) / 3 if closed_book else deadline
    training = train(folder, start, examples, settings, first, checkpoint, draft)
    if closed_book:
        facts = recall_examples(
            pairs, store.rewordings(), run.prompts, tokenizer, settings.temperature
        )
        training["closed_book"] = train(
            folder,
            start and start / versions.CLOSED_BOOK,
            facts,
            settings,
            deadline,
            checkpoint.with_stem(f"{checkpoint.stem}-{versions.CLOSED_BOOK}"),
            draft / versions.CLOSED_BOOK,
            passes=_RECALL_PASSES,
        )
    return training | {"mask": run.material.masker.level}


def _judge_and_publish(
    run: _Run, recipe: Recipe, draft: Path, training: dict[str, Any], trials: list[Trial]
) -> None:
    store = run.store
    student = {"student": student_reader(store.folder, run.student, draft)}
    trials = run_trials("Calibrating", trials, student, run.search, run.plan.calibration)
    del student
    outcomes = held_out.outcomes(trial for trial in trials if trial.split == "calibration")
    calibration = calibrate(outcomes, "pairs", store.get("max_error"))
    worse = _worse_than_active(run, training, trials)
    base = {"base": untrained_reader(run.student, run.prompts)}
    tests = [trial for trial in trials if trial.split == "test"]
    tests = run_trials("Scoring", tests, base, run.search, run.plan.end)

    standing, licences = store.standing_pairs(), store.get("licences")
    version = Version(
        recipe=asdict(recipe),
        student=asdict(run.student),
        teacher=asdict(run.teacher),
        threshold=calibration.threshold,
        training=training,
        scorecard=held_out.scorecard(tests, Gate(calibration.shift, calibration.threshold)),
        calibration=asdict(calibration),
        documents=sorted({standing[pair][0] for pair in recipe.pairs if pair in standing}),
        licences={"teacher": licences[run.teacher.name], "student": licences[run.student.name]},
        created=versions.now(),
    )
    name = versions.publish(store, draft, version, active=not worse)
    if worse:
        say(f"{name} is kept, but not made active: {worse}. `kb-distill promote {name}` overrules.")


def _worse_than_active(run: _Run, training: dict[str, Any], trials: list[Trial]) -> str | None:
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


def _already_trained(store: Store, recipe: Recipe) -> bool:
    names = versions.version_names(store)
    same = [n for n in names if Recipe(**versions.read_version(store.folder, n).recipe) == recipe]
    if not same:
        return False
    active = versions.active_version(store)
    if active is None or versions.is_outdated(store, active[1]):
        versions.activate(store, same[-1])
    shutil.rmtree(versions.checkpoint_folder(store.folder), ignore_errors=True)
    say(f"Nothing new since {same[-1]}. The active version is {store.get('active_version')}.")
    return True


def _checkpoint(store: Store, recipe: Recipe) -> Path:
    return versions.checkpoint_folder(store.folder) / f"{recipe.digest}.pt"
