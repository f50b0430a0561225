"""Reads Markdown and MDX. A block's text is the source's, less what a reader never sees."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from textwrap import dedent

from markdown_it import MarkdownIt

from kb_distill.core.chunk import Kind
from kb_distill.documents.front_matter import FrontMatter, read_front_matter
from kb_distill.documents.markdown_edits import CUT, Edit, Unread, comment_edits, syntax_edits
from kb_distill.documents.markdown_includes import include_edits
from kb_distill.documents.markdown_source import Source
from kb_distill.documents.markdown_tags import tag_edits
from kb_distill.documents.parts import Block, Heading, Part, Reading, not_followed

_KINDS: dict[str, Kind] = {
    "fence": "code",
    "code_block": "code",
    "listing": "code",
    "table_open": "table",
    "list_item_open": "item",
}
# Their blocks are read as if they stood alone.
_CONTAINERS = ("admonition", "directive", "bullet_list", "ordered_list", "dl", "dd")
# Docusaurus reads .md files as MDX too.
_IMPORTS = re.compile(r"""\A\s*import .* from ["']|^import .* from ["']@(?:theme|site)/""", re.M)
_EMPTIED_LINES = r"(?:[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+(?:\[.\] )?)?\0[ \t\0]*(?:\n|\Z))+"
_INLINE = MarkdownIt("commonmark")


def read_markdown(text: str) -> list[Part]:
    return read_markdown_page(text, Path("page.md")).parts


def read_markdown_page(text: str, path: Path) -> Reading:
    text = re.sub(r"\r\n?", "\n", text).replace(CUT, "\ufffd")
    front = read_front_matter(text)
    body = text[front.length :]
    source = Source(body, mdx=path.suffix.lower() == ".mdx" or bool(_IMPORTS.search(body)))
    # In this order, since comments are blanked for the steps after them, and so are shortcodes.
    found = [*include_edits(source), *comment_edits(source)]
    found += [*tag_edits(source, path), *syntax_edits(source)]
    edits: list[Edit] = []
    unread: list[Unread] = []
    for entry in sorted(found, key=lambda x: (x.start, -x.end if isinstance(x, Edit) else -1e99)):
        if edits and entry.start < edits[-1].end:
            if isinstance(entry, Unread) and entry.why == "included" and edits[-1].shown:
                unread.append(entry)
        elif isinstance(entry, Edit):
            edits.append(entry)
        else:
            unread.append(entry)
    warnings = list(_warnings(path, unread, source, above=text.count("\n", 0, front.length)))
    if not front.valid:
        warnings.append(f"{path} has invalid front matter, which was read as text. Correct it.")
    return Reading(_with_front_matter(front, list(_parts(source, deque(edits)))), warnings)


def _warnings(path: Path, unread: list[Unread], source: Source, above: int) -> Iterator[str]:
    places: dict[str, dict[str, str]] = {"included": {}, "built": {}}
    for start, name, why in unread:
        places[why].setdefault(name, f"{name} (line {above + source.line(start) + 1})")
    yield from not_followed(path, list(places["included"].values()))
    if built := ", ".join(places["built"].values()):
        yield (
            f"{path} has text that is only filled in when its site is built: {built}. "
            "Ingest the built pages to include it."
        )


def _with_front_matter(front: FrontMatter, parts: list[Part]) -> list[Part]:
    title: list[Part] = [Heading(front.title, level=0)] if front.title else []
    first = parts[0] if parts else None
    if isinstance(first, Heading) and first.text.casefold() == front.title.casefold():
        parts = parts[1:]
    elif isinstance(first, Heading) and first.level == 1 and not title:
        title, parts = [first], parts[1:]
    if front.paragraphs and parts and isinstance(parts[0], Block):
        parts[0] = Block(parts[0].text, parts[0].kind)
    return [*title, *map(Block, front.paragraphs), *parts]


def _starts(source: Source) -> dict[int, tuple[str, bool]]:
    """By offset: a block's type or heading tag, and whether its indent is only its container's."""
    starts = {0: ("", False)}
    around: list[str] = []
    for token in source.blocks:
        if token.nesting < 0:
            around.pop()
        elif token.map and all(name in _CONTAINERS for name in around):
            start, end = source.span(token)
            kind = token.tag if token.type == "heading_open" else token.type
            starts[start] = (kind, source.mdx or not {"admonition", "dd"}.isdisjoint(around))
            starts[end] = ("", False)
        if token.nesting > 0:
            around.append(token.type.removesuffix("_open"))
    return starts


def _parts(source: Source, edits: deque[Edit]) -> Iterator[Part]:
    # Every line belongs to the last start before it, so what has no token is kept too.
    starts = _starts(source)
    gap, cut, rule = "", False, None
    for start, end in pairwise([*sorted(starts), len(source.text)]):
        kind, indented = starts[start]
        for piece in _edited(source.text, start, end, edits):
            if isinstance(piece, str):
                text = _tidied(piece) if CUT in piece else piece
                body = dedent(text).rstrip() if indented else text.rstrip()
                after = piece[len(piece.rstrip()) :]
                # What was cut may have been all that stood over a heading's underline.
                if not (body.strip("=- ") if CUT in piece and kind in ("h1", "h2") else body):
                    cut |= CUT in piece
                    gap = max(gap, after, key=len) if cut else gap + after
                    continue
                part: Part = Block(body, _KINDS.get(kind, "prose"), gap)
                if re.fullmatch(r"h[1-6]", kind):
                    part = Heading(_plain(body), level=int(kind[1]))
            else:
                part, after = piece, "\n\n"
            # Before a heading, a rule could be all that a section has.
            if rule and isinstance(part, Block):
                yield rule
            cut = False
            rule = part if kind == "hr" else None
            if not rule:
                yield part
            gap = "" if isinstance(part, Heading) else after or "\n\n"
    if rule:
        yield rule


def _edited(text: str, start: int, end: int, edits: deque[Edit]) -> Iterator[str | Part]:
    """A block's text, and any tables or the like that stand in it. Finished edits are dropped."""
    pieces = []
    at = start
    while edits and edits[0].start < end:
        edit = edits[0]
        shown = edit.shown if edit.start >= start else ""
        pieces += [text[at : edit.start], shown if shown and isinstance(shown, str) else CUT]
        if isinstance(shown, list):
            yield from ["".join(pieces), *shown]
            pieces = [CUT]
        at = edit.end
        if at > end:
            break
        edits.popleft()
    yield "".join([*pieces, text[at:end]])


def _tidied(text: str) -> str:
    """Closes up the lines, spaces and emphasis that were round what has been cut."""
    text = re.sub(r"(?<![\w*])(\*\*?|__?)\0\1", CUT, text)
    text = re.sub(rf"(?:\A|(?<=\n\n))(?:{_EMPTIED_LINES}\n*)+", "", text)
    text = re.sub(rf"(?m)^{_EMPTIED_LINES}", "", text)
    text = re.sub(r"(?<!\S)\0[\0 ]*", CUT, text)
    return re.sub(r"(?m) \0(?=[.,;:!?)]|$)|\0", "", text)


def _plain(heading: str) -> str:
    """A heading as a reader sees it: no emphasis marks, link targets or anchors."""
    tokens = _INLINE.parse(heading.strip())
    text = "".join(
        " " if child.type.endswith("break") else child.content
        for token in tokens
        for child in token.children or []
    )
    return " ".join((text if any(x.children for x in tokens) else heading.strip("#=- \n")).split())
