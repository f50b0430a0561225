"""`ingest`, from top to bottom: index, label, train, calibrate, score, publish."""

import gc
import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from kb_distill.answering.answerer import student_reader, untrained_reader
from kb_distill.answering.reader import Reader
from kb_distill.documents.changes import Change
from kb_distill.evaluation.held_out import Trial, calibrate, draw_trials, run_trials, scorecard
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.hub import ModelRef, pin
from kb_distill.models.language_model import load_model
from kb_distill.plan import Plan
from kb_distill.progress import say
from kb_distill.prompting import STUDENT_FILES, TEACHER_FILES, Prompts
from kb_distill.retrieval.indexing import index
from kb_distill.retrieval.search import Retriever
from kb_distill.settings import DEFAULT_MODELS, RERANKER, Settings, parse_budget
from kb_distill.store import Store, StoredChunk
from kb_distill.teaching.labelling import label, require_pairs, unlabelled
from kb_distill.teaching.teacher import Teacher
from kb_distill.training.examples import build_examples
from kb_distill.training.recipe import Recipe
from kb_distill.training.trainer import train
from kb_distill.versions import Version, active_version, new_draft, publish, version_folder


def ingest(
    kb: Path, store: Store, changes: Sequence[Change], settings: Settings, started: float
) -> float:
    """Runs whatever is left to do. Returns the seconds since `started`, downloads aside."""
    prompts = Prompts(kb / "prompts")
    before_downloads = time.monotonic()
    models = _fetch_models(store, settings)
    started += time.monotonic() - before_downloads
    end = started + parse_budget(settings.budget)
    if not settings.index_only:
        for role in ("teacher", "student"):
            ChatTokenizer(models[role].folder())  # an unfit model fails now, and is not remembered
        say(
            f"Budget {settings.budget}: index, label with {models['teacher'].name}, "
            f"distil into {models['student'].name}, score."
        )

    store.set(**{role: asdict(models[role]) for role in ("teacher", "student", "reranker")})
    index(store, changes, models["embedder"], end)
    if not settings.index_only:
        store.set(labeller=f"{models['teacher'].key} {prompts.fingerprint(TEACHER_FILES)}")
        _distil(kb, store, models, prompts, settings, end)
    return time.monotonic() - started


def _distil(
    kb: Path,
    store: Store,
    models: dict[str, ModelRef],
    prompts: Prompts,
    settings: Settings,
    end: float,
) -> None:
    student, checkpoints = models["student"], kb / "checkpoints"
    recipe = _recipe(store, student, prompts, settings)
    active, version = active_version(kb, store) or ("", None)
    trained = Recipe(**version.recipe) if version else None
    # More pairs would void the checkpoint, so interrupted training is finished first.
    resuming = (checkpoints / f"{recipe.digest}.pt").exists()
    chunks = [] if resuming else unlabelled(store)
    if not chunks and recipe == trained:
        shutil.rmtree(checkpoints, ignore_errors=True)
        say(f"Nothing new: {active} is up to date.")
        return
    plan = Plan.until(end, len(chunks))
    say(plan.describe())

    retriever = Retriever(store)
    tests = _teach(store, models["teacher"], chunks, prompts, retriever, settings, plan)
    gc.collect()  # the teacher's memory is needed for training
    recipe = _recipe(store, student, prompts, settings)
    if recipe == trained:
        say(f"No new pairs: {active} stays active.")
        return

    pairs = store.pairs()
    tokenizer = ChatTokenizer(student.folder())
    if any(pair.tokenizer != tokenizer.fingerprint for pair in pairs):
        say("The two models' tokenizers differ, so training uses no soft targets.")
    examples = build_examples(pairs, retriever, prompts, tokenizer, settings.temperature)
    checkpoints.mkdir(exist_ok=True)
    draft = new_draft(kb, {name: prompts.texts[name] for name in STUDENT_FILES})
    checkpoint = checkpoints / f"{recipe.digest}.pt"
    # Building on the active student keeps a short rerun from replacing it with a weaker one.
    start = version_folder(kb, active) if trained and recipe.extends(trained) else None
    training = train(student.folder(), start, examples, settings, plan.training, checkpoint, draft)
    gc.collect()

    readers = {"student": student_reader(student, draft)}
    trials = draw_trials(pairs, "calibration", settings.seed)
    trials = run_trials("Calibrating", trials, readers, retriever, plan.calibration)
    threshold = calibrate(trials)
    if tests:
        readers["base"] = untrained_reader(student, prompts)
        tests = run_trials("Scoring", tests, readers, retriever, plan.end)

    version = Version(
        recipe=asdict(recipe),
        student=asdict(student),
        teacher=asdict(models["teacher"]),
        threshold=threshold,
        training=training | {"calibration_questions": len(trials)},
        scorecard=scorecard(tests, threshold),
    )
    publish(kb, store, draft, version)
    shutil.rmtree(checkpoints)


def _teach(
    store: Store,
    teacher: ModelRef,
    chunks: Sequence[StoredChunk],
    prompts: Prompts,
    retriever: Retriever,
    settings: Settings,
    plan: Plan,
) -> list[Trial]:
    """All that needs the teacher, so that it and the student are never in memory together."""
    say(f"Loading {teacher.name} ...")
    model = load_model(teacher.folder())
    if chunks:
        label(store, Teacher(model, prompts), chunks, plan.labelling, settings.seed)
    require_pairs(store)
    tests = draw_trials(store.pairs(), "test", settings.seed)
    readers = {"teacher": Reader(model, prompts.answer)}
    return run_trials("Testing", tests, readers, retriever, plan.teacher_scoring)


def _fetch_models(store: Store, settings: Settings) -> dict[str, ModelRef]:
    """Each model as named now, else as last used here, else the default."""
    models = {}
    for role, default in (DEFAULT_MODELS | {"reranker": RERANKER}).items():
        last = ModelRef(**(store.get(role) or {"name": default}))
        named = getattr(settings, role, None)
        if named and Path(named).is_dir():
            named = str(Path(named).resolve())
        models[role] = ModelRef(str(named)) if named and named != last.name else last
    needed = ["embedder", "reranker"] if settings.index_only else list(models)
    return models | dict(zip(needed, pin([models[role] for role in needed]), strict=True))


def _recipe(store: Store, student: ModelRef, prompts: Prompts, settings: Settings) -> Recipe:
    options = [settings.alpha, settings.temperature, settings.epochs, settings.seed]
    method = json.dumps([student.key, prompts.fingerprint(STUDENT_FILES), *options])
    return Recipe(method, [pair.id for pair in store.pairs()])
