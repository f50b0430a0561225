"""Finds where a page of a site takes in another file, which is never followed."""

import re
from collections.abc import Iterator

from kb_distill.documents.markdown_edits import Edit, Unread
from kb_distill.documents.markdown_source import Source

# These work inside a fence too: MkDocs' snippets, markdown-include, mdBook and Hugo.
_ANYWHERE = re.compile(
    r"""--8<-- +["']([^"'\n]+)["']"""
    r"|--8<--\n((?:[ \t]*[^\s<]+\n)+)[ \t]*--8<--"
    r"|\{![>+ -]*([^\s{}!>+-][^\s{}!]*)[^{}!\n]*!\}"
    r"|\{\{ ?#(?:rustdoc_include|include|playground) +([^\s{}]+)[^{}\n]*\}\}"
    r'|\{\{[<%] *(?:readfile|include) +(?:file=)?"([^"\n]+)"[^{}\n]*\}\}'
)
# FastAPI, VitePress, Microsoft Learn, GitLab, MyST, Obsidian and mkdocstrings.
_IN_PROSE = re.compile(
    r"\{\* +([^\s{}]+) [^{}\n]*\*\}"
    r"|^[ \t]*<<< +(\S+).*"
    r"|<!--[ #@]*include:? +(?:\w+=\")?([^\s\"<>]+)\"? *-->"
    r"|\[!(?i:include|code[\w-]*) ?\[[^\[\]\n]*\]\(([^()\n]+)\)\]"
    r"|^[ \t]*:{2,}(?:code|include)\b.*?(?:source|file)=\"?([^\s\"}]+).*"
    r"|^[ \t]*:{3,}\{(?:literal)?include\} +(\S+)"
    r"|!\[\[(?![^\[\]\n]*\.(?:png|jpe?g|gif|svg|webp)\b)([^\[\]\n]+)\]\]"
    r"|^::: +(\w+(?:\.\w+)+)(?:\n +\S.*)*$",
    re.MULTILINE,
)
_FENCE = re.compile(r"\{(?:literal)?include\} +(\S+)|\b(?:file|src)=[\"']?([^\s\"'}]+)")
_IMPORT = re.compile(r"""from ["'](?:!!raw-loader!([^"'\n]+)|([^"'\n]+(?:\.mdx?|\?raw)))["']""")


def include_edits(source: Source) -> Iterator[Edit | Unread]:
    for pattern in (_ANYWHERE, _IN_PROSE):
        for found in pattern.finditer(source.prose):
            yield from (_unread(found, found.start()), Edit(*found.span()))
    for block in source.blocks:
        start, end = source.span(block)
        if block.type == "module":
            yield from (_unread(x, x.start()) for x in _IMPORT.finditer(source.text, start, end))
        elif block.type == "fence":
            named = _FENCE.search(block.info)
            found_inside = list(_ANYWHERE.finditer(block.content))
            yield from (_unread(found, start) for found in found_inside)
            # Where there is code, `file=` only gives its name.
            if named and (named[1] or not block.content.strip()):
                yield from (_unread(named, start), Edit(start, end - 1))
            elif found_inside and not _ANYWHERE.sub("", block.content).strip():
                yield Edit(start, end - source.text.endswith("\n", start, end))


def _unread(found: re.Match[str], start: int) -> Unread:
    return Unread(start, ", ".join(found[found.lastindex or 0].split("\n")).strip(", "), "included")
