"""An ingest's training: the reader and, on request, the student that needs no passage."""

import gc
import time
from pathlib import Path

from kb_distill.answering.answerer import student_reader
from kb_distill.answering.marking import read_marker, write_marker
from kb_distill.core.progress import say
from kb_distill.models.chat import ChatTokenizer
from kb_distill.pipeline.plan import Run
from kb_distill.store import Store, versions
from kb_distill.store.versions import Recipe, Training, starter_folder
from kb_distill.text.prompting import STUDENT_FILES
from kb_distill.training.examples import reading_examples, recall_examples
from kb_distill.training.lessons import book_lessons
from kb_distill.training.marker import fit_marker
from kb_distill.training.targets import Targets
from kb_distill.training.trainer import learning_rate, train


def train_version(run: Run, recipe: Recipe, draft: Path) -> Training:
    """Writes the adapters and prompts to `draft`, and says what was done."""
    store, settings, state = run.store, run.settings, run.store.state
    targets = Targets(
        ChatTokenizer(state.student.folder()), state.teachers[0], settings.temperature
    )
    lessons = book_lessons(run.corpus)
    run.prompts.save(STUDENT_FILES, draft / "prompts")
    checkpoint, deadline = recipe.checkpoint(store.folder), run.plan.training
    checkpoint.parent.mkdir(exist_ok=True)
    start, before = _starting_point(store, recipe)

    examples = reading_examples(lessons, run.prompts, targets)
    soft = sum(
        lesson.own and any(map(any, row))
        for lesson, row in zip(lessons, examples["top_probs"], strict=True)
    )
    if not soft:
        say("The teacher gave no usable log-probabilities, so training is on its text alone.")
    first = (2 * time.monotonic() + deadline) / 3 if state.closed_book else deadline
    done = before.get("epochs", 0)
    rate = learning_rate(from_starter=bool(run.starter))
    training = train(
        state.student, start, examples, settings, first, checkpoint, draft, done=done, rate=rate
    )
    if state.closed_book:
        recalled = start and start / versions.CLOSED_BOOK  # which a starter lacks
        facts = recall_examples(
            run.corpus.pairs(soft_targets=True), store.rewordings(), run.prompts, targets
        )
        training["closed_book"] = train(
            state.student,
            recalled if recalled and recalled.is_dir() else None,
            facts,
            settings,
            deadline,
            checkpoint.with_stem(f"{checkpoint.stem}-{versions.CLOSED_BOOK}"),
            draft / versions.CLOSED_BOOK,
            passes=versions.RECALL_PASSES,
            done=before.get("closed_book", {}).get("epochs", 0),
        )
    if start and (marker := read_marker(start)) is not None:
        gc.collect()
        reader = student_reader(store.folder, state.student, draft)
        write_marker(draft, fit_marker(reader, lessons, marker, settings.alpha, run.plan.marking))
    return training | {"mask": state.mask, "soft_examples": soft}


def _starting_point(store: Store, recipe: Recipe) -> tuple[Path | None, Training]:
    """The adapter to build on, and what it has already done of this very recipe.

    Building on the active student keeps a short rerun from replacing it with a weaker one.
    """
    if cut_short := versions.latest_of(store, recipe):
        return versions.version_folder(store.folder, cut_short[0]), cut_short[1].training
    active = versions.active_version(store)
    if active and recipe.extends(active[1].recipe):
        return versions.version_folder(store.folder, active[0]), {}
    return starter_folder(store), {}
