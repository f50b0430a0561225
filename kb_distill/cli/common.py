"""What every command shares."""

import functools
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kb_distill.cli.help_pages import Command, Commands
from kb_distill.core.errors import KBError
from kb_distill.core.progress import printable, say
from kb_distill.knowledge_base import KnowledgeBase


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="kb-distill")
def main() -> None:
    """Distil documents into a small model that answers from them.

    \b
      kb-distill ingest book.pdf
      kb-distill ask "What does the book say about tides?"
    """
    # A console that cannot show a character should not cost the whole answer.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def standalone(function: Callable[..., None]) -> Callable[..., None]:
    """Adds what every command has: its options, and errors without a traceback."""

    @click.option("--json", "as_json", is_flag=True, help="Print only JSON, one object a line.")
    @click.option("--threads", type=click.IntRange(1), help="Cores to use.  [default: all]")
    @functools.wraps(function)
    def run(threads: int | None, **options: Any) -> None:
        if threads:  # torch, numpy and the tokenizers read these on import
            for library in ("OMP", "MKL", "OPENBLAS", "RAYON"):
                os.environ[f"{library}_NUM_THREADS"] = str(threads)
        try:
            function(**options)
        except KBError as error:
            raise click.ClickException(printable(str(error))) from error
        except KeyboardInterrupt:
            kept = " The work so far is stored; the same command continues it."
            say("\nStopped." + (kept if function.__name__ in ("ingest", "train") else ""))
            sys.exit(130)

    return run


def command(function: Callable[..., None]) -> click.Command:
    """One that works on a knowledge base, which is its first argument."""

    @main.command(cls=Command)
    @click.option(
        "--kb",
        type=click.Path(path_type=Path),
        default="kb",
        envvar="KB_DISTILL_KB",
        show_envvar=True,
        help="The knowledge base's folder.",
    )
    @standalone
    @functools.wraps(function)
    def run(kb: Path, **options: Any) -> None:
        threads = click.get_current_context().params["threads"]
        function(KnowledgeBase(kb, threads=threads), **options)

    return run


def show(as_json: bool, record: dict[str, Any], text: str) -> None:
    click.echo(json.dumps(record) if as_json else printable(text))
