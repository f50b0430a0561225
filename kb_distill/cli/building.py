"""The commands that change a knowledge base's documents."""

import os
import shlex
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kb_distill.cli import display
from kb_distill.cli.common import command, show
from kb_distill.core.errors import KBError
from kb_distill.core.progress import duration, say
from kb_distill.core.settings import CLASSIFIER_RECORD, DEFAULT_CHUNK_SIZE, MASK_LEVELS, Settings
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.models.consent import clean_url, confirm, withdraw

max_error_option = click.option(
    "--max-error",
    type=float,
    help="The student answers only where this error rate, such as 0.2, is proved. 1 lifts it.",
)


def _model_option(role: str, does: str, multiple: bool = False) -> Callable[..., Any]:
    default = "[default: as last time, else by language and hardware]"
    return click.option(f"--{role}", metavar="MODEL", multiple=multiple, help=f"{does}  {default}")


def _training_option(name: str, kind: type, does: str) -> Callable[..., Any]:
    usual = getattr(Settings, name)
    default = f"[default: as last time, else {'by hardware' if usual is None else usual}]"
    return click.option(f"--{name}", type=kind, help=f"{does}  {default}")


@command
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--budget", default=Settings.budget, help="Time for the run: 45m, 2h or all.")
@click.option("--index-only", is_flag=True, help="Stop once search works.")
@_model_option(
    "teacher",
    "Writes the pairs, and answers when the student is unsure. Any further ones must agree.",
    multiple=True,
)
@click.option("--teacher-url", help="An OpenAI-compatible server that has the teacher.")
@_model_option("student", "Is trained on the pairs.")
@_model_option("embedder", "Embeds chunks for search.")
@click.option(
    "--reranker", metavar="FOLDER", help="A copy of the default reranker, for offline use."
)
@click.option("--accept-licence", is_flag=True, help="Use a model whose licence sets terms.")
@click.option("--password", envvar="KB_DISTILL_PASSWORD", show_envvar=True, help="Opens PDFs.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Pass over these files or folders.")
@click.option("--prune", is_flag=True, help="Remove files that have gone or are now excluded.")
@click.option(
    "--chunk-size",
    type=int,
    help=f"In characters.  [default: as last time, else {DEFAULT_CHUNK_SIZE}]",
)
@click.option(
    "--mask",
    type=click.Choice(MASK_LEVELS),
    help="The personal data kept out of training.  [default: as last time, else data]",
)
@max_error_option
@click.option(
    "--closed-book/--no-closed-book", default=None, help="Also train for `ask --closed-book`."
)
@click.option(
    "--learn-from-use/--no-learn-from-use",
    default=None,
    help="Turn the questions that the teacher answered for the server into pairs.",
)
@_training_option("alpha", float, "Weight of hard labels against soft targets.")
@_training_option("temperature", float, "T: 1, 1.5, 2, 3 or 4.")
@_training_option("epochs", int, "Passes over the pairs, time allowing.")
@_training_option("batch", int, "Passages in a training step.")
@_training_option("seed", int, "Seeds labelling and training.")
@click.option("--ray", metavar="ADDRESS", help="A Ray cluster to read, embed and label on.")
def ingest(kb: KnowledgeBase, as_json: bool, paths: tuple[Path, ...], **options: Any) -> None:
    """Read documents or folders of them, and distil a student.

    It reads PDF, EPUB, Office and OpenDocument text, HTML, Markdown, reStructuredText, AsciiDoc,
    LaTeX, notebooks, CSV and text. A model is a name on huggingface.co or a folder. Work is stored
    as it is done: a rerun continues, with or without paths, and labels the chunks that the budget
    left over.
    """
    if int(os.environ.get("WORLD_SIZE") or 1) > 1 and "LOCAL_RANK" in os.environ:
        from kb_distill.training import distributed

        distributed.run(lambda: _ingest(kb, as_json, paths, options), kb.threads)
    else:
        _ingest(kb, as_json, paths, options)


def _ingest(
    kb: KnowledgeBase, as_json: bool, paths: tuple[Path, ...], options: dict[str, Any]
) -> None:
    result = kb.ingest(paths, **options)
    say(f"Done in {duration(result.seconds)}.\n")
    show(as_json, asdict(result), display.show_status(result))
    if result.question_to_try and not as_json:
        folder = (
            "" if kb.folder == Path("kb").absolute() else f" --kb {shlex.quote(str(kb.folder))}"
        )
        say(f"\nTry: kb-distill ask{folder} {shlex.quote(result.question_to_try)}")
    if result.failures:
        raise KBError("\n".join(["Some files were left out:", *result.failures]))


@command
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--student", metavar="MODEL", help="Is trained.  [default: by language]")
@click.option("--out", type=click.Path(path_type=Path), help="A new folder.  [default: KB/starter]")
@click.option("--examples", type=click.IntRange(0), default=28_000, help="The most to train on.")
@click.option("--marked", type=click.IntRange(1), default=1200, help="Examples for its marker.")
@click.option("--batch", type=click.IntRange(1), default=6, help="Passages in a training step.")
@click.option("--budget", default="all", help="Time for the run: 45m, 2h or all.")
@click.option(
    "--from",
    "start",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="An adapter of this student, to go on from.",
)
def starter(
    kb: KnowledgeBase,
    as_json: bool,
    files: tuple[Path, ...],
    student: str | None,
    out: Path | None,
    examples: int,
    marked: int,
    batch: int,
    budget: str,
    start: Path | None,
) -> None:
    """Teach a student to read from public questions, once, for any number of books.

    FILES are JSON Lines, each with a "passage", its "title", and "questions" that have a "question"
    and its "answers"; or knowledge bases, whose pairs are then used. A knowledge base answers with
    the starter in its folder `starter`.
    """
    settings = Settings(budget=budget, student=student, alpha=1.0, epochs=1, batch=batch)
    from kb_distill.pipeline.starter import build_starter

    out = out or kb.folder / "starter"
    try:
        facts = build_starter(files, out, start, examples, marked, settings)
    except OSError as error:
        raise KBError(f"Cannot build {out}: {error}.") from error
    scored = f"F1 is {facts['f1']} on {facts['questions']} held-out questions."
    show(as_json, {"out": str(out), **facts}, f"Wrote {out}. {scored}")


@command
@click.argument("document")
@click.option("--purge", is_flag=True, help="Also delete every version that learnt from it.")
def remove(kb: KnowledgeBase, as_json: bool, document: str, purge: bool) -> None:
    """Take a document out, with its chunks, pairs and soft targets.

    Its file name will do, or as much of its path as tells it from the others.
    """
    result = kb.remove(document, purge=purge)
    show(as_json, asdict(result), display.show_removed(result))


@command
@click.argument("url")
@click.option("--withdraw", "revoke", is_flag=True, help="Take that consent back.")
def trust(kb: KnowledgeBase, as_json: bool, url: str, revoke: bool) -> None:
    """Let a copied or moved knowledge base, or classifier, use its teacher's server, at URL."""
    if not (kb.folder / CLASSIFIER_RECORD).exists():
        kb.status()  # fails if there is none
    (withdraw if revoke else confirm)(kb.folder, url := clean_url(url))
    may = "no longer sends" if revoke else "may now send"
    record = {"withdrawn" if revoke else "trusted": url}
    show(as_json, record, f"{kb.folder} {may} text and $OPENAI_API_KEY to {url}.")
