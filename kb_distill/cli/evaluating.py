"""The commands that measure a student. Each imports what it needs, so that --help stays quick."""

import shlex
import time
from pathlib import Path

import click

from kb_distill.cli.common import command, show
from kb_distill.core.errors import KBError
from kb_distill.core.settings import ROUTES, Settings
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.store.evaluations import evaluation_folder, load_evaluation, state_of
from kb_distill.store.versions import find_version

_version_option = click.option("--version", help="Such as v2.  [default: the active one]")


def _numbers(context: click.Context, option: click.Parameter, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        raise click.BadParameter(f"Give numbers and commas, like {option.default}.") from error


@command
@click.argument("questions", required=False, type=click.Path(path_type=Path))
@click.option("--routes", help=f"Some of {','.join(ROUTES)},written.  [default: all but written]")
@click.option(
    "--sample",
    type=click.IntRange(1),
    help="Score this many questions.  [default: all of a file, or 200 pairs]",
)
@click.option(
    "--checks",
    type=click.IntRange(0),
    default=20,
    help="Questions to ask again with typos, in lower case, and with a name swapped.",
)
@_version_option
def eval(
    kb: KnowledgeBase,
    as_json: bool,
    questions: Path | None,
    routes: str | None,
    sample: int | None,
    checks: int,
    version: str | None,
) -> None:
    """Score every route on the held-out pairs, or on your own questions.

    QUESTIONS is CSV or JSON, each with a "question" and a list of "answers", which is empty if the
    documents don't say, and optionally the "points" that a reply should make. Nothing is trained
    or calibrated on them.
    """
    from kb_distill.evaluation.evaluating import evaluate
    from kb_distill.report.terminal import show_evaluation

    named = (routes or "").replace(",", " ").split()
    result = evaluate(kb, questions, routes=named, sample=sample, checks=checks, version=version)
    show(as_json, result, show_evaluation(result))


@command
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.  [default: evaluations/VERSION.html in the knowledge base]",
)
@_version_option
def report(kb: KnowledgeBase, as_json: bool, out: Path | None, version: str | None) -> None:
    """Write the latest eval as one HTML page, running eval first if there is none."""
    from kb_distill.evaluation.evaluating import evaluate, held_out_pairs
    from kb_distill.report import render

    if out and not out.absolute().parent.is_dir():
        raise KBError(f"There is no folder {out.parent}. Make it, or give another --out.")
    with kb.store() as store:
        name, record = find_version(store, version)
        found = load_evaluation(kb.folder, name)
        # Scores on the user's own questions are never replaced by the easier pairs' unasked.
        needed = not found or (found["source"] == "pairs" and found["state"] != state_of(store))
        if needed and held_out_pairs(store, record):
            found = evaluate(kb, version=name)
        page = render(store, name, found)
    path = out or evaluation_folder(kb.folder) / f"{name}.html"
    try:
        path.parent.mkdir(exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise KBError(f"Cannot write {path}: {error.strerror}. Give another --out.") from error
    show(as_json, {"version": name, "path": str(path.absolute())}, f"Wrote {path}.")


@command
@click.option("--budget", default=Settings.budget, help="Time for the sweep: 45m, 2h or all.")
@click.option("--alphas", default="0.7,0.3", callback=_numbers, help="The alphas to try.")
@click.option("--temperatures", default="1,2", callback=_numbers, help="Each T to try them at.")
@click.option(
    "--seeds", type=click.IntRange(1, 100), default=1, help="Students for each candidate."
)
@click.option("--epochs", default=Settings.epochs, help="Passes over the pairs, time allowing.")
@click.option("--student", metavar="MODEL", help="A smaller one is quicker.  [default: ingest's]")
def tune(
    kb: KnowledgeBase,
    as_json: bool,
    budget: str,
    alphas: list[float],
    temperatures: list[float],
    seeds: int,
    epochs: int,
    student: str | None,
) -> None:
    """Compare values of T and alpha with hard labels, on the stored pairs.

    It loads no teacher and makes no version. It prints the ingest options that won, if any did.
    """
    started = time.monotonic()
    from kb_distill.pipeline.sweep import candidates
    from kb_distill.report.terminal import show_sweep

    settings = Settings(budget=budget, epochs=epochs, student=student)
    tried = candidates(alphas, temperatures)
    with kb.store() as store, kb.only_writer():
        if not {"train", "calibration"} <= {pair.split for pair in store.pairs() if pair.is_phrase}:
            raise KBError(
                "Tuning needs pairs to train on and pairs to score. Run `kb-distill ingest` "
                "without --index-only, on more text or with a larger --budget."
            )
        from kb_distill.pipeline import tuning

        result = tuning.tune(store, tried, seeds, settings, started)
    if result["options"] and student:
        result["options"] += f" --student {shlex.quote(student)}"
    show(as_json, result, show_sweep(result))
