"""The `kb-distill` command. It only parses and prints; `KnowledgeBase` does the work."""

import functools
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kb_distill import display
from kb_distill.errors import KBError
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.progress import duration, printable, say
from kb_distill.question_file import read_questions
from kb_distill.settings import DEFAULT_MODELS, ROUTES, Settings


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="kb-distill")
def main() -> None:
    """Distil documents into a small model that answers from them.

    \b
      kb-distill ingest book.pdf
      kb-distill ask "What does the book say about tides?"
    """
    # A console that cannot show a character should not cost the whole answer.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def command(function: Callable[..., None]) -> click.Command:
    """Adds what every command has: its options, and errors without a traceback."""

    @main.command()
    @click.option(
        "--kb",
        type=click.Path(path_type=Path),
        default="kb",
        envvar="KB_DISTILL_KB",
        show_envvar=True,
        help="The knowledge base's folder.",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print only JSON, one object a line.")
    @click.option("--threads", type=click.IntRange(1), help="Cores to use.  [default: all]")
    @functools.wraps(function)
    def run(kb: Path, threads: int | None, **options: Any) -> None:
        if threads:  # numpy and the tokenizers read these on import
            for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"):
                os.environ[name] = str(threads)
        try:
            function(KnowledgeBase(kb, threads=threads), **options)
        except KBError as error:
            raise click.ClickException(printable(str(error))) from error
        except KeyboardInterrupt:
            kept = " The work so far is stored; the same command continues it."
            say("\nStopped." + (kept if function.__name__ == "ingest" else ""))
            sys.exit(130)

    return run


def _print(as_json: bool, record: dict[str, Any], text: str) -> None:
    click.echo(json.dumps(record) if as_json else printable(text))


def _questions(question: str | None, file: Path | None) -> list[str]:
    if file is not None and question is None:
        return read_questions(file)
    if file is None and question is not None:
        return [question]
    raise click.UsageError("Give either one question, in quotes, or --file.")


def _model_option(role: str, does: str) -> Callable[..., Any]:
    default = f"[default: as last time, else {DEFAULT_MODELS[role]}]"
    return click.option(f"--{role}", metavar="MODEL", help=f"{does}  {default}")


_file_option = click.option(
    "--file", type=click.Path(path_type=Path), help='JSON Lines, each with a "question".'
)
_route_option = click.option(
    "--route",
    type=click.Choice(ROUTES),
    default="auto",
    help="Who answers; base is the student before distillation. Only auto declines.",
)


@command
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--budget", default=Settings.budget, help="Time for the run: 45m, 2h or all.")
@click.option("--index-only", is_flag=True, help="Stop once search works.")
@_model_option("teacher", "Writes the pairs, and answers when the student is unsure.")
@_model_option("student", "Is trained on the pairs.")
@_model_option("embedder", "Embeds chunks for search.")
@click.option("--alpha", default=Settings.alpha, help="Weight of hard labels against soft targets.")
@click.option("--temperature", default=Settings.temperature, help="T: 1, 1.5, 2, 3 or 4.")
@click.option("--epochs", default=Settings.epochs, help="Passes over the pairs, time allowing.")
@click.option("--seed", default=Settings.seed, help="Seeds labelling and training.")
def ingest(kb: KnowledgeBase, as_json: bool, paths: tuple[Path, ...], **options: Any) -> None:
    """Read PDF, Markdown and text files or folders, and distil a student.

    A model is a name on huggingface.co or a folder. Work is stored as it is done: a rerun
    continues, and labels the chunks that the budget left over.
    """
    result = kb.ingest(paths, **options)
    say(f"Done in {duration(result.seconds)}.\n")
    _print(as_json, asdict(result), display.show_status(result))
    if result.failures:
        raise KBError("\n".join(["Some files were left out:", *result.failures]))


@command
@click.argument("question", required=False)
@_file_option
@_route_option
def ask(
    kb: KnowledgeBase, as_json: bool, question: str | None, file: Path | None, route: str
) -> None:
    """Answer a question, with the sentence and page that support it."""
    for text in _questions(question, file):
        answer = kb.ask(text, route)
        shown = display.show_answer(answer)
        _print(as_json, asdict(answer), f"> {text}\n{shown}\n" if file else shown)


@command
@_route_option
def chat(kb: KnowledgeBase, as_json: bool, route: str) -> None:
    """Ask one question after another, with the models kept loaded.

    Each question stands alone. Type exit, or end the input, to leave.
    """
    kb.load()
    say("Ask a question, or type exit.")
    while True:
        click.echo("> ", nl=False, err=True)
        line = sys.stdin.readline()
        if not line or line.strip().lower() in ("exit", "quit"):
            break
        if line.strip():
            try:
                answer = kb.ask(line.strip(), route)
            except KBError as error:
                say(f"Error: {error}")
            else:
                _print(as_json, asdict(answer), display.show_answer(answer) + "\n")


@command
@click.argument("query", required=False)
@click.option("-k", type=click.IntRange(1), default=5, help="How many passages.")
@_file_option
def search(kb: KnowledgeBase, as_json: bool, query: str | None, file: Path | None, k: int) -> None:
    """Show the passages that ask would rank first."""
    for text in _questions(query, file):
        hits = kb.search(text, k)
        shown = display.show_passages(hits)
        record = {"query": text, "hits": [asdict(hit) for hit in hits]}
        _print(as_json, record, f"> {text}\n{shown}\n" if file else shown)


@command
def chunks(kb: KnowledgeBase, as_json: bool) -> None:
    """List the chunks, in reading order."""
    fields = ("id", "doc", "page", "page_end", "section", "text")
    for chunk in kb.chunks():
        _print(as_json, {f: getattr(chunk, f) for f in fields}, display.show_chunk(chunk))


@command
def pairs(kb: KnowledgeBase, as_json: bool) -> None:
    """List the questions and answers that the teacher wrote."""
    fields = ("id", "chunk", "question", "answer", "split", "kind")
    for pair in kb.pairs():
        _print(as_json, {f: getattr(pair, f) for f in fields}, display.show_pair(pair))


@command
def status(kb: KnowledgeBase, as_json: bool) -> None:
    """Show what the knowledge base holds, and the student's scorecard."""
    result = kb.status()
    _print(as_json, asdict(result), display.show_status(result))
