"""Reads LaTeX with pandoc, which expands the file's own macros but knows few packages."""

import re
from collections.abc import Iterator
from pathlib import Path

from kb_distill.core.progress import listed
from kb_distill.documents.pandoc import Source, read_pandoc_html
from kb_distill.documents.parts import Reading, not_followed

_PICTURE = re.compile(r"\\(begin|end)\{(?:tikz|ps)?picture\}|\\.|%.*")
_SLIDE_TITLE = re.compile(r"(\\begin\{frame\}(?:\[[^\]\n]{0,80}\])?)(?=\{)")
_NESTING = re.compile(
    r"(?s)\\begin\{(verbatim|lstlisting|minted|Verbatim|comment)\*?\}.*?(?:\\end\{\1\*?\}|\Z)"
    r"|\\verb\*?(\W)[^\n]{0,200}?\2|\\(?:begin|end)\{\w+\*?\}|\\.|%[^\n]*|[{}]|\n(?:[ \t]*\n)+"
)
_SKIPPED = re.compile(r"(?ms)^\[INFO\] Skipped '\\([A-Za-z]+)(.*?)' at line (\d+)")
_NOT_LOADED = re.compile(r"Could not load include file (.+?) at line")
_ARGUMENT = re.compile(r"(?s)(?:\[[^\]]*\])?\{(?!.*\}\s*\{).+\}")
# Commands that pandoc skips, and what they come to. A file's own definition comes first.
_MEANINGS = {
    **dict.fromkeys(("todo", "deleted", "cancel", "xout", "phantom", "comment"), "[2][]{}"),
    **dict.fromkeys(("nicefrac", "sfrac"), "[2]{$\\frac{#1}{#2}$}"),
    **dict.fromkeys(("checkmark", "Checkmark", "cmark"), "{✓}"),
    **dict.fromkeys(("xmark", "XSolidBrush"), "{✗}"),
    "replaced": "[3][]{#2}",
    "texteuro": "{€}",
    "texttimes": "{×}",
    "textpm": "{±}",
    "textminus": "{−}",
}
_DINGS = {"51": "✓", "52": "✔", "55": "✗", "56": "✘"}
_PRINTS_NOTHING = re.compile(
    r"begin|end|make(?:title|index|at\w+)|tableofcontents|listof\w+|print\w+|index|label|nocite"
    r"|(?:new|renew|set|add|use|def|Declare|lst|hyper|pdf|tikz)\w*|\w*(?:setup|style|path)"
    r"|\w*(?:skip|space|fill?|break|page|indent|rule|line|width|height|size|matter|stretch|sep)"
    r"|tiny|small|[lL]arge|LARGE|[hH]uge|centering|ragged\w+|appendix|sloppy|relax|protect|pause"
    r"|\w*(?:font|family|series|shape|color|counter|language)|mark(?:both|right)|bibliography"
    r"|documentclass|geometry|onecolumn|twocolumn|strut|let|par|and|null|eject|[be]group"
    r"|footnotemark"
)


def read_latex(text: str, path: Path) -> Reading:
    text = _SLIDE_TITLE.sub(r"\1\\frametitle", _without_pictures(text))
    text = re.sub(r"\\ding\{(\d+)\}", lambda ding: _DINGS.get(ding[1], ding[0]), text)
    text = text.replace("\\centerline{", "{")  # in which pandoc allows no table
    source = Source(path, "latex", list(_blocks(text)), _offset_of)
    html, log = source.convert()
    if definitions := _definitions(log):
        html, log = source.convert("".join(definitions.values()))
    # A package's file has no text.
    included = [name for name in _NOT_LOADED.findall(log) if not name.endswith((".sty", ".cls"))]
    warnings = source.warnings() + not_followed(path, included)
    if unknown := dict.fromkeys(f"\\{name}" for name, _ in _skipped(log)):
        warnings.append(
            f"{path} uses commands that it does not define, whose text is missing: "
            f"{listed(list(unknown), 8)}. Export it as PDF to include it."
        )
    return Reading(read_pandoc_html(html, path), warnings)


def _without_pictures(text: str) -> str:
    """Their lines stay, empty, so that a warning can name a line."""
    pieces, at, starts = [], 0, []
    for found in _PICTURE.finditer(text):
        if found[1] == "begin":
            starts.append(found.start())
        elif found[1] and starts:
            start = starts.pop()
            if not starts:
                pieces += [text[at:start], "%\n" * text.count("\n", start, found.end())]
                at = found.end()
    return "".join([*pieces, text[at:]])


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Paragraphs, each with the whole of any group or environment that it opens."""
    depth, start, line = 0, 0, 1
    for token in _NESTING.finditer(text):
        if token[0].endswith("{document}"):
            ends = token.span()
        else:
            opens = not token[1] and token[0].startswith(("{", "\\begin{"))
            depth = max(0, depth + opens - token[0].startswith(("}", "\\end{")))
            ends = (token.end(),) * 2 if token[0].isspace() and not depth else (start, start)
        for end in ends:
            if start < end:
                yield line, text[start:end]
                start, line = end, line + text.count("\n", start, end)
    yield line, text[start:]


def _skipped(log: str) -> list[tuple[str, str]]:
    """Each command with its arguments."""
    return [
        (name, arguments.strip())
        for name, arguments, _ in _SKIPPED.findall(log)
        if not _PRINTS_NOTHING.fullmatch(name)
    ]


def _definitions(log: str) -> dict[str, str]:
    """Most other commands of one argument only give it a style, so its words are kept."""
    return {
        name: f"\\providecommand{{\\{name}}}{_MEANINGS.get(name, '[2][]{#2}')}"
        for name, arguments in _skipped(log)
        if name in _MEANINGS or (_ARGUMENT.fullmatch(arguments[:2000]) and "input" not in name)
    }


def _offset_of(text: str, message: str) -> int | None:
    if not (found := re.search(r"Error at .*\(line (\d+), column (\d+)\)", message)):
        return None
    return sum(len(line) + 1 for line in text.split("\n")[: int(found[1]) - 1]) + int(found[2]) - 1
