"""Finds the Markdown that a reader of the page never sees, and what stands in its place."""

import html
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from kb_distill.documents.html_icons import picture_text, tick_or_cross
from kb_distill.documents.markdown_source import CALLOUTS, Source
from kb_distill.documents.parts import Part

CUT = "\0"  # marks where something was taken out


class Edit(NamedTuple):
    start: int
    end: int
    shown: str | list[Part] = ""


class Unread(NamedTuple):
    start: int
    name: str
    why: Literal["included", "built"]


# Each runs to the end if it is not closed, so that it is searched for once.
_COMMENTS = (
    r"(?m)^[ \t>]*?(?P<all><!--(?s:.*?)(?:(?P<end>-->)|\Z))",
    r"(?<!\\)(?P<all><!--(?s:.*?)(?:(?P<end>-->)|\n[ \t]*\n|\Z))",
    r"(?P<all>\{\{?-? ?/\*(?s:.*?)(?:(?P<end>\*/ ?-?\}\}?)|\Z))",
    r"(?P<all>\{%-? *comment *-?%\}(?s:.*?)(?:(?P<end>\{%-? *endcomment *-?%\})|\Z))",
    r"(?P<all>\{# (?s:.*?)(?:(?P<end> #\})|\Z))",
    r"(?P<all>\{>>(?s:.*?)(?:(?P<end><<\})|\Z))",
)
_ATTRIBUTE = r"""(?:[#.][\w:.-]+|[\w-]+=(?:"[^"\n{]*"|'[^'\n{]*'|[^\s{}"']+))"""
_ATTRIBUTES = rf"{_ATTRIBUTE}(?: +{_ATTRIBUTE})* *\\?\}}"
# Patterns, and what is left of each.
_SYNTAX = {
    # kramdown's, Pandoc's and MkDocs' attributes.
    rf"\{{: *(?:{_ATTRIBUTES}|toc\}})": "",
    rf"\{{(?<=[)\]`*:]\{{) *{_ATTRIBUTES}": "",
    rf"(?m)(?<![$\\])\\?\{{ *(?=#){_ATTRIBUTES}(?=[ \t#]*$)": "",
    rf"(?m)\{{(?<!\S\{{) *(?:-\}}|(?=\.|id=){_ATTRIBUTES})(?=[ \t#]*$)": "",
    # CriticMarkup, and the character that strikes out the one before it.
    r"\{--[^{}]+--\}": "",
    r"\{\+\+([^{}]+)\+\+\}": r"\1",
    r"\{~~[^{}~]+~>([^{}~]+)~~\}": r"\1",
    ".\u0336": "",
    # MyST's roles and labels, and the marks that ask for a table of contents.
    r"\{(?:ref|numref|doc|term|abbr|class|func|meth|mod|kbd|file|\w+:[\w:]+)\}(?=`)": "",
    r"(?m)^(?:\([\w:./-]+\)=|\[TOC\]|\[\[_?(?:TOC|toc)_?\]\])$": "",
}
_ENTITY = re.compile(r"&#?\w{1,32};")
_EMOJI = re.compile(r":([a-z][\w-]{0,50}):")
_CALLOUT = re.compile(
    r"(?m)^[ \t]*(?:: +)?(?P<all>(?:(?::{3,}|/{3,})(?=[ \t]*$|[ {]*\.?[A-Za-z])"
    r"|(?:!!!|\?\?\?\+?) (?=[A-Za-z])"
    r'|===[+!]? (?="))(?P<rest>.*)(?:\n[ \t]*:[\w-]+:(?: .*)?$)*)'
    rf"|^[ \t]*> ?(?P<alert>\[!(?P<kind>(?i:{CALLOUTS}))\][+-]?)"
)
_BOX = re.compile(rf"(?i){CALLOUTS}|details|tab|tab-item|card|dropdown|admonition")
_OPTIONS = re.compile(r"(?:[ \t]*:[\w-]+:(?: .*)?\n)*")
_LONGEST_URL = 200  # that is repeated at each link to it


def comment_edits(source: Source) -> list[Edit]:
    """Comments are also blanked, so that what is in them is not taken for anything else."""
    edits = []
    for pattern in _COMMENTS:
        spans = [found.span("all") for found in re.finditer(pattern, source.prose) if found["end"]]
        source.blank(spans)
        edits += [Edit(*span) for span in spans]
    return edits


def syntax_edits(source: Source) -> Iterator[Edit]:
    yield from _block_edits(source)
    yield from _inline_edits(source)
    for pattern, template in _SYNTAX.items():
        for found in re.finditer(pattern, source.prose):
            yield Edit(*found.span(), source.text[slice(*found.span(1))] if template else "")
    for found in _ENTITY.finditer(source.prose):
        if not (char := html.unescape(found[0])).isascii():
            yield Edit(*found.span(), char.replace("\xa0", " "))
    for found in _EMOJI.finditer(source.prose):
        if source.in_row(found.start()) and (sign := tick_or_cross(found[1])):
            yield Edit(*found.span(), sign)
        elif found[1].startswith(("material-", "octicons-", "fontawesome-")):
            yield Edit(*found.span())
    for found in _CALLOUT.finditer(source.prose):
        if found["alert"]:
            yield Edit(*found.span("alert"), callout_title(found["kind"], ""))
        else:
            yield Edit(*found.span("all"), _title(source.text[slice(*found.span("rest"))]))


def callout_title(kind: str, title: str) -> str:
    """That a box is a warning is part of what it says; that it is a tab or a card is not."""
    kind = kind.lower().removeprefix("callout-")
    if not re.fullmatch(CALLOUTS, kind) or title.lower() == kind:
        return title
    return f"{kind.capitalize()}: {title}".rstrip()


def _title(opening: str) -> str:
    """From `tip[Title]`, `{tip} Title`, `tip "Title"`, `tip | Title` or `{.tip title="Title"}`."""
    brace, kind, rest = re.findall(r" *(\{?)\.?([\w-]*)\}?(.*)", opening)[0]
    if quoted := re.match(r'\[(.*)\]|[^"]*title="([^"]*)"|[a-z ]*"(.*)"\s*$| \|(.*)', rest):
        return callout_title(kind, quoted[quoted.lastindex or 0].strip())
    if re.fullmatch(r" *\S+\.\w+ *| *[\d ]*", rest) or rest.rstrip().endswith("}"):
        rest = ""  # a picture's file, a grid's columns, or attributes
    known = brace or (kind.islower() and not rest) or _BOX.fullmatch(kind)
    # In "!!! Never open it", the first word is no kind of box.
    return callout_title(kind, rest.strip()) if known else opening.strip()


def _block_edits(source: Source) -> Iterator[Edit]:
    text = source.text
    for block in source.blocks:
        if not block.map:
            continue
        start, end = source.span(block)
        # To CommonMark, a footnote of one word is a link's definition.
        definition = block.type == "definition" and not block.meta["label"].startswith("^")
        if definition or block.type in ("module", "directive_close") or block.info == "{toctree}":
            yield Edit(start, end - text.endswith("\n", start, end))
        elif block.type == "directive_open":
            line = text[start:end]
            options = _OPTIONS.match(text, end)
            title = _title(line.lstrip(" \t`~>").rstrip())
            indent = len(line) - len(line.lstrip())
            yield Edit(start + indent, (options.end() if options else end) - 1, title)
        elif block.type == "listing":
            opening, closing = text.index("{", start), text.rindex("{", start, end)
            closing -= text[closing - 1] == "{"
            for place in (opening, closing):
                if tag := re.compile(r".*?(?:>\}\}|%\})").match(text, place, end):
                    yield Edit(*tag.span(), "```")


def _inline_edits(source: Source) -> Iterator[Edit]:
    struck: list[int] = []
    pictures = {start: end for (start, end), token in source.inline if token.type == "image"}
    for (start, end), token in source.inline:
        if token.type == "s_open":
            struck.append(start)
        elif token.type == "s_close" and struck:
            yield Edit(struck.pop(), end)
        elif token.type == "image":
            label, name = " ".join(token.content.split()), str(token.attrs["src"])
            in_cell, in_sentence = source.in_row(start), source.follows_words(start)
            shown = picture_text(label, name, in_cell=in_cell, in_sentence=in_sentence)
            yield Edit(start, end, shown)
        elif token.type == "link_open":
            url, label_end = str(token.attrs["href"]), start + token.meta["length"]
            defined = "label" in token.meta
            if defined and token.meta["label"].startswith("^"):
                continue
            if url.startswith("data:") or pictures.get(start + 1) == label_end:
                yield from (Edit(start, start + 1), Edit(label_end, end))
            elif defined and "://" in url and len(url) <= _LONGEST_URL:
                yield Edit(label_end, end, f"]({url})")
            elif defined and end > label_end + 1:
                yield from (Edit(start, start + 1), Edit(label_end, end))
