"""The commands that put questions to a knowledge base."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kb_distill.cli import display
from kb_distill.cli.common import command, show
from kb_distill.cli.replies import Printer
from kb_distill.core.errors import KBError
from kb_distill.core.lifetime import short_lived
from kb_distill.core.progress import printable, say
from kb_distill.core.results import Answer
from kb_distill.core.settings import ROUTES
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.text.question_file import read_questions

_file_option = click.option(
    "--file", type=click.Path(path_type=Path), help="Questions: one a line, CSV or JSON."
)
_route_option = click.option(
    "--route",
    type=click.Choice(ROUTES),
    default="auto",
    help="Who answers; starter is the student before your documents, and base before any training. "
    "Only auto declines.",
)
_written_option = click.option(
    "--written", is_flag=True, help="The teacher writes the reply from the passages."
)

_CHAT_HELP = """Ask in your own words, and the reply cites the pages that support it.

  A fact or steps  How do I reset it?
  A follow-up      And on Windows?
  A summary        What is this about?  Summarise chapter 2.
  A place          Which section covers backups?

exit, or the end of the input, leaves. `kb-distill --help` lists the other commands."""


def _questions(question: str | None, file: Path | None) -> list[str]:
    if file is not None and question is None:
        return [line.question for line in read_questions(file)]
    if file is None and question is not None:
        click.get_current_context().with_resource(short_lived())
        return [question]
    raise click.UsageError("Give either one question, in quotes, or --file.")


def _reply(kb: KnowledgeBase, as_json: bool, question: str, **options: Any) -> Answer:
    printer = Printer()
    answer = kb.ask(question, stream=None if as_json else printer.stream, **options)
    if as_json:
        show(as_json, asdict(answer), "")
    else:
        printer.finish(answer)
    return answer


@command
@click.argument("question", required=False)
@_file_option
@_route_option
@_written_option
@click.option("--closed-book", is_flag=True, help="The student alone, with no passages.")
def ask(
    kb: KnowledgeBase,
    as_json: bool,
    question: str | None,
    file: Path | None,
    route: str,
    written: bool,
    closed_book: bool,
) -> None:
    """Answer a question from the documents, with the pages that support it."""
    for number, text in enumerate(_questions(question, file)):
        if file and not as_json:
            click.echo(printable("\n" * bool(number) + f"> {text}"))
        _reply(kb, as_json, text, route=route, written=written, closed_book=closed_book)


@command
@_route_option
@_written_option
def chat(kb: KnowledgeBase, as_json: bool, route: str, written: bool) -> None:
    """Ask one question after another, with the models kept loaded.

    A follow-up, such as "and on Windows?", is understood. Type exit, or end the input, to leave.
    """
    kb.load()
    say("Ask a question, or type help or exit.")
    history: list[Answer] = []
    while True:
        click.echo("\n> ", nl=False, err=True)
        line = sys.stdin.readline()
        if not line or line.strip().lower() in ("exit", "quit"):
            break
        if line.strip().lower().strip("/-!.") in ("help", "?"):
            say(_CHAT_HELP)
        elif line.strip():
            try:
                options = {"route": route, "written": written, "history": history}
                history.append(_reply(kb, as_json, line.strip(), **options))
            except KBError as error:
                say(f"Error: {error}")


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
        show(as_json, record, f"> {text}\n{shown}\n" if file else shown)
