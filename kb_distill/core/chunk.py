"""The chunk: the piece of a document that is indexed, labelled and cited."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["prose", "item", "code", "table"]  # of a block of text


@dataclass(frozen=True)
class PageStart:
    """Where a page begins in a text."""

    offset: int
    page: int  # physical, from 1
    label: str | None  # the printed page number, if the PDF declares one


@dataclass(frozen=True)
class Chunk:
    """Text from one section. `pages` is in order of offset, and empty for unpaged formats."""

    text: str
    section: str | None
    pages: tuple[PageStart, ...] = ()
    headings: tuple[str, ...] = ()  # all those above it, outermost first, with their numbers
    # The first and last line of each listing. Lines, unlike offsets, outlast masking.
    code: tuple[tuple[int, int], ...] = ()

    @property
    def page(self) -> int | None:
        return self.pages[0].page if self.pages else None

    @property
    def page_end(self) -> int | None:
        return self.pages[-1].page if self.pages else None

    def page_at(self, offset: int) -> PageStart | None:
        """The page on which `text[offset]` is printed."""
        for start in reversed(self.pages):
            if start.offset <= offset:
                return start
        return self.pages[0] if self.pages else None
