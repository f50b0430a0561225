"""Reads Markdown. The parser only says where blocks begin; their text is the source's."""

import re
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from kb_distill.core.chunk import Kind
from kb_distill.documents.parts import Block, Heading, Part

# The first line must be a key, or a document that opens with a rule would lose its first part.
_FRONT_MATTER = re.compile(
    r"\s*---[ \t]*\n(?:#.*\n)*[\w\"'-]+[ \t]*:(?:.*\n)+?(?:---|\.\.\.)[ \t]*(?:\n|\Z)"
)
_KINDS: dict[str, Kind] = {
    "fence": "code",
    "code_block": "code",
    "table_open": "table",
    "list_item_open": "item",
}


def read_markdown(text: str) -> list[Part]:
    if front_matter := _FRONT_MATTER.match(text):
        text = text[front_matter.end() :]
    # Inline markup matters only in headings, and parsing it is most of the cost.
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    inline_parser = MarkdownIt("commonmark")

    # Every line belongs to the last start before it, so what has no token (link definitions)
    # is kept too.
    starts: dict[int, Heading | Kind] = {0: "prose"}
    for i, token in enumerate(tokens):
        if not token.map or token.level != (1 if token.type == "list_item_open" else 0):
            continue
        first, after = token.map
        starts[first] = _KINDS.get(token.type, "prose")
        starts[after] = "prose"
        if token.type == "heading_open":
            title = _plain(inline_parser.parseInline(tokens[i + 1].content))
            starts[first] = Heading(title, level=int(token.tag[1]))

    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    parts: list[Part] = []
    gap = ""
    for first, after in pairwise([*sorted(starts), len(lines)]):
        start = starts[first]
        if isinstance(start, Heading):
            parts.append(start)
            gap = ""
            continue
        source = "".join(lines[first:after])
        if body := source.rstrip():
            parts.append(Block(body, start, gap))
            gap = ""
        gap += source[len(body) :]
    return parts


def _plain(tokens: list[Token]) -> str:
    """A heading as a reader sees it: no emphasis marks, link targets or anchors."""
    text = "".join(
        " " if child.type.endswith("break") else child.content
        for token in tokens
        for child in token.children or []
        if child.type != "html_inline"
    )
    return " ".join(re.sub(r"\{#[\w-]+\}$", "", text).split())
