"""What every reader produces: headings and blocks, in reading order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kb_distill.core.chunk import Kind, PageStart
from kb_distill.core.progress import listed


@dataclass(frozen=True)
class Heading:
    """Opens a section, inside the last heading that has a lower `level`."""

    text: str
    level: int
    pages: tuple[PageStart, ...] = ()
    printed: str = ""  # as on the page, where a PDF's outline leaves out the number


@dataclass(frozen=True)
class Block:
    """A paragraph, a list item, or lines that only break at their ends (code, tables)."""

    text: str
    kind: Kind = "prose"
    # The white space before it. Keeping the source's makes a chunk an exact slice of the file.
    gap: str = "\n\n"
    pages: tuple[PageStart, ...] = ()


Part = Heading | Block


@dataclass(frozen=True)
class Reading:
    """A file's parts, and what could not be read."""

    parts: list[Part]
    warnings: list[str] = field(default_factory=list)
    complete: bool = True  # false when installing the OCR extra could read more


def not_followed(path: Path, included: Sequence[str]) -> list[str]:
    """The warning, if any, about the files that a document includes."""
    names = listed(list(dict.fromkeys(included)), 10)
    warning = (
        f"{path} includes other files, which were not followed: {names}. "
        "Add them as documents of their own."
    )
    return [warning] if included else []
