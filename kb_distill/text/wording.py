"""What the terminal and the chat API both say round a reply."""

from collections.abc import Iterable
from itertools import groupby
from typing import Protocol

from kb_distill.core.results import Answer, Part, Source

DECLINED = "The documents don't say."
NEAREST = f"{DECLINED} These passages are the nearest:"


class Placed(Protocol):
    """A source, a passage or a chunk."""

    @property
    def doc(self) -> str: ...
    @property
    def page(self) -> int | None: ...
    @property
    def section(self) -> str | None: ...


def by_place(answer: Answer) -> list[tuple[list[Part], list[Source]]]:
    """Neighbouring parts from one section, with their sources."""

    def section(part: Part) -> list[tuple[str, str | None]]:
        return [(answer.sources[n].doc, answer.sources[n].section) for n in part.sources[:1]]

    groups = [list(parts) for _, parts in groupby(answer.parts, section)]
    return [(parts, [answer.sources[n] for p in parts for n in p.sources]) for parts in groups]


def notes(answer: Answer) -> list[str]:
    """What a reader should know about how the reply came to be."""
    lines = [f"Read as: {answer.read_as}"] if answer.read_as else []
    lines += [f"The documents don't say: {question}" for question in answer.unanswered]
    if answer.withheld:
        count = f"{answer.withheld} sentence{'s' * (answer.withheld > 1)}"
        lines.append(f"Left out: {count} of the teacher's that the passages do not bear out.")
    return lines


def byline(answer: Answer) -> str:
    if answer.form == "phrase":
        return f"Answered by the {answer.answered_by}, {answer.confidence:.0%} sure."
    doubt = " They may not answer this." if answer.confidence < 0.5 else ""
    if answer.form == "written":
        return f"Written by the teacher from the passages quoted.{doubt}"
    return f"Quoted from the documents.{doubt}"


def places(sources: Iterable[Placed]) -> str:
    """A citation as people read it, with each section's pages together."""
    pages: dict[tuple[str, str | None], dict[int, str]] = {}
    for source in sources:
        own = pages.setdefault((source.doc, source.section), {})
        if source.page:
            own[source.page] = getattr(source, "printed_page", None) or str(source.page)
    cited = []
    for (doc, section), own in pages.items():
        numbers, printed = ", ".join(map(str, own)), ", ".join(own.values())
        where = f"page{'s' * (len(own) > 1)} {numbers}" if own else ""
        where += f" (printed {printed})" if printed != numbers else ""
        cited.append(", ".join(filter(None, (doc, where, section))))
    return "; ".join(cited)
