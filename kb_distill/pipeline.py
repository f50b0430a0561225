"""`ingest`, from top to bottom: index, label, train, calibrate, score, publish."""

import gc
import shutil
from functools import partial

from kb_distill import versions
from kb_distill.evaluation import held_out
from kb_distill.evaluation.held_out import Trial, run_trials
from kb_distill.evaluation.verdict import judge_and_publish
from kb_distill.material import Material
from kb_distill.models.hub import ModelRef
from kb_distill.models.roles import stored_teachers
from kb_distill.monitoring.learning import adopt
from kb_distill.plan import Plan
from kb_distill.progress import say
from kb_distill.prompting import TEACHER_FILES, Prompts
from kb_distill.retrieval.search import Retriever
from kb_distill.run import Run
from kb_distill.settings import Settings
from kb_distill.store import Store
from kb_distill.teachers import local_teacher, open_teacher
from kb_distill.teaching.labelling import drop_outdated, label, require_pairs, unlabelled
from kb_distill.teaching.rewording import reword
from kb_distill.teaching.teacher import Teacher
from kb_distill.training.recipe import Recipe, recipe_for
from kb_distill.workers import Workers


def distil(
    store: Store, settings: Settings, prompts: Prompts, end: float, workers: Workers
) -> None:
    """Runs whatever is left to do after the index, by `end` on the clock of `time.monotonic`."""
    teachers, student = stored_teachers(store), ModelRef(**store.get("student"))
    keys = " ".join(teacher.key for teacher in teachers)
    store.set(labeller=f"{keys} {prompts.fingerprint(TEACHER_FILES)}")
    material = Material(store)
    drop_outdated(store, material, prompts)
    if adopted := adopt(store):
        say(f"{adopted} questions that the teacher had to answer for the server become pairs.")

    recipe = recipe_for(store, prompts, settings)
    # More pairs would void the checkpoint, so interrupted training is finished first.
    chunks = 0 if recipe.checkpoint(store.folder).exists() else len(unlabelled(store))
    if not chunks and _already_trained(store, recipe):
        return
    plan = Plan.until(end, chunks, closed_book=bool(store.get("closed_book")))
    say(plan.describe())
    run = Run(store, settings, prompts, material, teachers, student, plan, Retriever(store))

    trials = _teach(run, workers)
    gc.collect()  # the teacher's memory is needed for training
    recipe = recipe_for(store, prompts, settings)
    if _already_trained(store, recipe):
        return
    draft = versions.new_draft(store.folder)
    from kb_distill.training.stage import train_version  # whose libraries are slow to import

    training = train_version(run, recipe, draft)
    gc.collect()
    judge_and_publish(run, recipe, draft, training, trials)
    shutil.rmtree(versions.checkpoint_folder(store.folder))


def _teach(run: Run, workers: Workers) -> list[Trial]:
    """All that needs the teacher, so that it and the student are never in memory together."""
    store, material, prompts, seed = run.store, run.material, run.prompts, run.settings.seed
    # A server is asked from here, so that its key stays on this machine.
    spread = workers.elsewhere and not run.teachers[0].url
    if run.plan.unlabelled and spread:
        load = partial(local_teacher, run.teachers, prompts)
        label(store, material, load, run.plan.labelling, seed, workers)
    with open_teacher(store, material, run.teachers, prompts) as (speaker, reader):
        if run.plan.unlabelled and not spread:
            label(store, material, partial(Teacher, speaker, prompts), run.plan.labelling, seed)
        require_pairs(store)
        if store.get("closed_book"):
            reword(store, material, speaker, prompts, run.plan.rewording, seed)
        trials, deadline = held_out.draw_trials(material, seed), run.plan.teacher_scoring
        return run_trials("Testing", trials, {"teacher": reader}, run.search, deadline)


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
