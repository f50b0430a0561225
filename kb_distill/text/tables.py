"""Tables as text: a line for each row, and a tab between cells.

Tabs, unlike drawn borders, leave a quoted row in the document's own characters.
"""

import re
from collections.abc import Iterable

# A longer cell is not repeated in the rows and columns that it spans.
MAX_SPANNING_CHARS = 80

# Markdown and plain text draw their borders. A list marker is often followed by a tab.
_DRAWN_ROW = re.compile(r" *(?:\||\+[-=]{2})")
_ITEM = re.compile(r"\s*(?:[-*+•]|\(?\w{1,3}[.)])\t[^\t]*$")
_RULE = r"[ |:+]*[-=][ |:+=-]*"
_HEADER = re.compile(rf"(?:{_RULE}\n)?.+(?:\n{_RULE}$)?", re.MULTILINE)


def row_text(cells: Iterable[str]) -> str:
    return "\t".join(cells).rstrip("\t")


def is_row(line: str) -> bool:
    return bool(_DRAWN_ROW.match(line)) or ("\t" in line.strip() and not _ITEM.match(line))


def is_table(text: str) -> bool:
    lines = text.split("\n")
    return len(lines) > 1 and all(map(is_row, lines))


def header_of(table: str) -> str:
    """The first row, with the rules drawn above and below it."""
    found = _HEADER.match(table)
    return found[0] if found else ""


def without_padding(header: str) -> str:
    return re.sub(r"([-=])\1{3,}", r"\1\1\1", re.sub(" {2,}", " ", header))
