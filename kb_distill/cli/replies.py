"""A reply as people read it in a terminal."""

import re
import textwrap
from collections.abc import Iterable, Sequence

import click

from kb_distill.cli.display import indented
from kb_distill.core.progress import printable
from kb_distill.core.results import Answer, Part, Source
from kb_distill.text.wording import NEAREST, by_place, byline, notes, places

_WIDTH = 98
_NEAREST_CHARS = 200


class Printer:
    """Prints one reply. A written one appears a sentence at a time."""

    def __init__(self) -> None:
        self._numbers: dict[Source, int] = {}

    def stream(self, text: str, sources: Sequence[Source]) -> None:
        numbers = [self._numbers.setdefault(source, len(self._numbers) + 1) for source in sources]
        # After what may be a command the mark gets its own line, so that it is not copied too.
        gap = "\n" if "\n" in text and not text.endswith((".", ":", "。", "：")) else " "
        click.echo(printable(text + gap + "".join(f"[{n}]" for n in numbers)), nl=False)

    def finish(self, answer: Answer) -> None:
        if answer.reply is None:
            blocks = _declined(answer)
        elif answer.form == "written":
            quotes = (_quote(number, source) for source, number in self._numbers.items())
            blocks = ["", *quotes]
        elif answer.form == "outline":
            documents = dict.fromkeys(source.doc for source in answer.sources)
            blocks = [_outline(answer), f"  {', '.join(documents)}"]
        else:
            blocks = [answer.answer or ""] if answer.form == "phrase" else []
            for parts, sources in by_place(answer) if answer.sources else ():
                blocks.append(f"{_laid_out(parts)}\n  [{places(sources)}]")
        closing = [*notes(answer), *([byline(answer)] if answer.reply is not None else [])]
        click.echo(printable("\n\n".join([*blocks, *filter(None, ["\n".join(closing)])])))


def _declined(answer: Answer) -> list[str]:
    nearest = (
        f"  [{places([near])}]\n{indented(_shortened(near.text))}" for near in answer.nearest
    )
    return [NEAREST, *nearest]


def _shortened(text: str) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= _NEAREST_CHARS else f"{flat[:_NEAREST_CHARS]}…"


def _outline(answer: Answer) -> str:
    """A heading is followed by the page of the sentence that it was given with."""
    parts = []
    for part in answer.parts:
        page = answer.sources[part.sources[0]].page if part.sources else None
        paged = part.layout == "heading" and page
        parts.append(Part(f"{part.text} (page {page})", "heading", []) if paged else part)
    return _laid_out(parts)


def _quote(number: int, source: Source) -> str:
    return f"[{number}] {places([source])}\n{indented(source.quote)}"


def _laid_out(parts: Iterable[Part]) -> str:
    """Prose is wrapped. Code and tables keep their lines, and are set in."""

    def wrapped(line: re.Match[str]) -> str:
        options = {"break_on_hyphens": False, "break_long_words": False, "expand_tabs": False}
        return textwrap.fill(line[0], _WIDTH, **options)  # type: ignore[arg-type]

    return "".join(
        textwrap.indent(part.text, "    ")
        if part.layout in ("code", "table")
        else re.sub(rf"[^\n]{{{_WIDTH},}}", wrapped, part.text)
        for part in parts
    ).strip("\n")
