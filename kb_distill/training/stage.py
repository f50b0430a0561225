"""An ingest's training: the reader and, on request, the student that needs no passage."""

import time
from pathlib import Path
from typing import Any

from kb_distill import versions
from kb_distill.models.chat import ChatTokenizer
from kb_distill.progress import say
from kb_distill.prompting import STUDENT_FILES
from kb_distill.run import Run
from kb_distill.training import team
from kb_distill.training.examples import reading_examples, recall_examples
from kb_distill.training.recipe import Recipe
from kb_distill.training.targets import Targets
from kb_distill.training.trainer import train

_RECALL_PASSES = 3  # times the epochs: a fact takes more repetition than a skill


def train_version(run: Run, recipe: Recipe, draft: Path) -> dict[str, Any]:
    """Writes the adapters and prompts to `draft`, and says what was done."""
    store, settings, folder = run.store, run.settings, run.student.folder()
    targets = Targets(ChatTokenizer(folder), run.teachers[0], settings.temperature)
    pairs = run.material.pairs(soft_targets=True)
    run.prompts.save(STUDENT_FILES, draft / "prompts")
    checkpoint, deadline = recipe.checkpoint(store.folder), run.plan.training
    checkpoint.parent.mkdir(exist_ok=True)
    # Building on the active student keeps a short rerun from replacing it with a weaker one.
    active = versions.active_version(store)
    extends = active and recipe.extends(Recipe(**active[1].recipe))
    start = versions.version_folder(store.folder, active[0]) if active and extends else None

    closed_book = store.get("closed_book")
    examples = reading_examples(pairs, run.material.chunk, run.retriever, run.prompts, targets)
    soft = sum(any(map(any, row)) for row in examples["top_probs"])
    if not soft:
        say("The teacher gave no usable log-probabilities, so training is on its text alone.")
    first = (2 * time.monotonic() + deadline) / 3 if closed_book else deadline
    team.enlist(run.student, settings)
    training = train(folder, start, examples, settings, first, checkpoint, draft)
    if closed_book:
        facts = recall_examples(pairs, store.rewordings(), run.prompts, targets)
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
    return training | {"mask": run.material.masker.level, "soft_examples": soft}
