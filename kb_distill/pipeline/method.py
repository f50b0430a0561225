"""`ingest`, from top to bottom: choose, index, label, train, calibrate, score, publish."""

import gc
import shutil
from functools import partial

from kb_distill.answering.answerer import Answerer
from kb_distill.calibration.held_out import Trial, draw_trials, run_trials
from kb_distill.core.clock import Clock
from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.core.settings import Settings
from kb_distill.core.workers import Workers
from kb_distill.models.hardware import ON_CPU, ON_GPU
from kb_distill.pipeline.changes import Changes
from kb_distill.pipeline.choice import choose_models, fetch_teachers, forgetting_unfit, remember
from kb_distill.pipeline.indexing import contents, index
from kb_distill.pipeline.judging import judge_and_publish, recalibrate
from kb_distill.pipeline.plan import Plan, Run
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Store, versions
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.versions import STARTER, Recipe
from kb_distill.teaching.adopting import adopt
from kb_distill.teaching.doubting import judge_look_alikes
from kb_distill.teaching.labelling import drop_outdated, label, require_pairs
from kb_distill.teaching.opening import local_teacher, open_teacher
from kb_distill.teaching.rewording import reword
from kb_distill.teaching.teacher import Teacher
from kb_distill.text.language import main_language
from kb_distill.text.prompting import TEACHER_FILES, Prompts


def ingest(
    store: Store, changes: Changes, settings: Settings, started: float, workers: Workers
) -> float:
    """`changes` has been read. Returns the seconds since `started`, downloads aside."""
    prompts = Prompts(store.folder / "prompts")
    language = _language(store, changes)
    clock, before = Clock(settings.budget, started), store.state
    with clock.stopped():
        models = choose_models(store, settings, language)

    with index(store, changes, models["embedder"], clock.end, workers):
        remember(store, models, settings, language)
    who = "student" if versions.active_version(store) else "teacher"
    say(f"The index is ready, and the {who} answers from now on: `kb-distill ask QUESTION`.")
    if not settings.index_only:
        with forgetting_unfit(store, before):
            with clock.stopped():
                fetch_teachers(store)
            _distil(store, settings, prompts, clock.end, workers)
        # A new `max_error` also applies to a student that this run did not replace.
        active = versions.active_version(store)
        if active and active[0] != STARTER and active[1].max_error != store.state.max_error:
            recalibrate(store, Answerer(store), store.state)
    return clock.seconds


def _distil(
    store: Store, settings: Settings, prompts: Prompts, end: float, workers: Workers
) -> None:
    """Runs whatever is left to do after the index, by `end` on the clock of `time.monotonic`."""
    keys = " ".join(teacher.key for teacher in store.state.teachers)
    store.update(labeller=f"{keys} {prompts.fingerprint(TEACHER_FILES)}")
    corpus = MaskedCorpus(store)
    drop_outdated(store, corpus, prompts)
    if store.state.learn_from_use and (adopted := adopt(store)):
        say(f"{adopted} questions that the teacher had to answer for the server become pairs.")

    recipe = Recipe.of(store, prompts, settings)
    # More pairs would void the checkpoint, so interrupted training is finished first.
    chunks = 0 if recipe.checkpoint(store.folder).exists() else len(store.requests_due())
    if not chunks and _already_trained(store, recipe, settings):
        return
    plan = Plan.until(end, chunks, closed_book=store.state.closed_book)
    say(plan.describe())
    run = Run(store, settings, prompts, corpus, plan, Retriever(store))

    trials = _teach(run, workers)
    gc.collect()  # the teacher's memory is needed for training
    recipe = Recipe.of(store, prompts, settings)
    if _already_trained(store, recipe, settings):
        return
    draft = versions.new_draft(store.folder)
    from kb_distill.pipeline.training import train_version  # whose libraries are slow to import

    training = train_version(run, recipe, draft)
    gc.collect()
    judge_and_publish(run, recipe, draft, training, trials)
    shutil.rmtree(versions.checkpoint_folder(store.folder), ignore_errors=True)


def _teach(run: Run, workers: Workers) -> list[Trial]:
    """All that needs the teacher, so that it and the student are never in memory together."""
    store, corpus, prompts, seed = run.store, run.corpus, run.prompts, run.settings.seed
    state = store.state
    # A server is asked from here, so that its key stays on this machine.
    spread = workers.elsewhere and not state.teachers[0].url
    if run.plan.unlabelled and spread:
        load = partial(local_teacher, state.teachers, prompts)
        together = (ON_GPU if workers.have_gpus else ON_CPU).chunks
        label(store, corpus, load, run.plan.labelling, seed, workers, together)
    with open_teacher(store, corpus, state.teachers, prompts) as (backend, reader):
        if run.plan.unlabelled and not spread:
            load = partial(Teacher, backend, prompts)
            label(store, corpus, load, run.plan.labelling, seed, together=backend.chunks_at_once)
        require_pairs(store)
        if state.closed_book:
            reword(store, corpus, backend, prompts, run.plan.rewording, seed)
        judge_look_alikes(store, corpus, run.retriever, reader, run.plan.doubting)
        trials = draw_trials(corpus, seed, state.calibration_questions)
        # A starter's threshold carries over, so the teacher's time then goes to the scorecard.
        carried = run.starter and not state.calibration_questions
        due = [trial for trial in trials if trial.split == "test" or not carried]
        deadline, readers = run.plan.teacher_scoring, {"teacher": reader}
        run_trials("Testing", due, readers, run.search, deadline, run.policy)
    return [t for t in trials if t.readings or (carried and t.split == "calibration")]


def _language(store: Store, changes: Changes) -> str:
    if not (documents := contents(store, changes)):
        raise KBError(f"{store.folder} holds no documents. Name some: `kb-distill ingest PATH`.")
    return main_language(chunk.text for document in documents for chunk in document.chunks)


def _already_trained(store: Store, recipe: Recipe, settings: Settings) -> bool:
    """On these pairs, in this way, and for all the epochs."""
    name, version = versions.latest_of(store, recipe) or ("", None)
    if version is None or not version.is_finished(settings.epochs):
        return False
    active = versions.active_version(store)
    if active is None or versions.is_outdated(store, active[1]):
        versions.activate(store, name)
    shutil.rmtree(versions.checkpoint_folder(store.folder), ignore_errors=True)
    answering = store.state.active_version or f"the {STARTER}"
    say(f"Nothing new since {name}. The active version is {answering}.")
    return True
