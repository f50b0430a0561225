"""A reply as Markdown, for chat front ends. They show nothing else, so it holds the sources too.

Nothing from a document is obeyed as markup: prose is escaped, and code and tables are fenced.
"""

import re
from collections.abc import Sequence

from kb_distill.core.results import Answer, Layout, Nearby, Source
from kb_distill.text.sentences import LIST_MARKER
from kb_distill.text.wording import NEAREST, by_place, byline, notes, places

_CODE_SPAN = re.compile(r"((?<![`\\])`[^`\r\n]+`(?!`))")
_INLINE = re.compile(r"[\\<\[`*$~|]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_OPENS_BLOCK = re.compile(r"^(?:(?=[#>=+-])|\d{1,9}(?=[.)](?:\s|$)))")
_OWN_FENCE = re.compile(r"\A\s*(`{3,}|~{3,})[^`\n]*\n|\n\s*(?:`{3,}|~{3,})\s*\Z")


class Renderer:
    """Renders one reply. What `sentence` and then `rest` return, end to end, is the whole."""

    def __init__(self) -> None:
        self._numbers: dict[Source, int] = {}

    def sentence(self, text: str, layout: Layout, sources: Sequence[Source]) -> str:
        first = not self._numbers
        numbers = [self._numbers.setdefault(source, len(self._numbers) + 1) for source in sources]
        marks = "".join(f"\\[{number}]" for number in numbers)
        shown = _part(text, layout)
        return (shown.lstrip() if first else shown) + " " * (not shown.endswith("\n")) + marks

    def rest(self, answer: Answer, notice: str | None = None) -> str:
        if answer.reply is None:
            blocks = [notice or NEAREST, *map(quoted_passage, answer.nearest)]
        elif answer.form == "written":
            blocks = ["" if self._numbers else self._sentences(answer)]
            blocks += [
                _quoted(_prose(s.quote), f"[{n}] {places([s])}") for s, n in self._numbers.items()
            ]
        elif answer.form == "outline":
            documents = ", ".join(dict.fromkeys(source.doc for source in answer.sources))
            blocks = [
                "".join(_part(p.text, p.layout) for p in answer.parts),
                _quoted("", documents),
            ]
        else:
            blocks = [_phrase(answer.answer or "")] if answer.form == "phrase" else []
            for parts, sources in by_place(answer):
                text = "".join(_part(part.text, part.layout) for part in parts).strip("\n")
                inside = answer.form == "phrase"
                blocks += [text] * (not inside) + [_quoted(text * inside, places(sources))]
        closing = [*map(_prose, notes(answer)), *([byline(answer)] if answer.reply else [])]
        return "\n\n".join([*blocks, *closing])

    def _sentences(self, answer: Answer) -> str:
        return "".join(
            self.sentence(part.text, part.layout, [answer.sources[n] for n in part.sources])
            for part in answer.parts
        )


def quoted_passage(passage: Nearby) -> str:
    return _quoted(_prose(passage.text), places([passage]))


def _part(text: str, layout: Layout) -> str:
    if layout in ("code", "table"):
        code = _OWN_FENCE.sub("", text).strip("\n")
        return f"\n\n{_fenced(code)}\n\n"
    if layout == "heading":
        return "\n\n" * text.startswith("\n") + f"**{_prose(' '.join(text.split()))}**  "
    return _prose(text)


def _prose(text: str) -> str:
    """A line break stays one unless it only wraps a sentence. Code spans are safe as they are."""
    shown = ""
    for index, line in enumerate(re.split(r"\r\n?|\n", text)):
        pieces = _CODE_SPAN.split(line.lstrip() if index else line)
        pieces[::2] = [_INLINE.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
        body = "".join(pieces)
        indent, body = " " * body.startswith((" ", "\t")), body.lstrip()
        wraps = not LIST_MARKER.match(line) and body[:1].islower()
        shown += "" if not index else "\n" if wraps or not body or not shown.strip() else "  \n"
        shown += indent + _OPENS_BLOCK.sub(r"\g<0>\\", body)
    return re.sub(r"\n +\n", "\n\n", shown)


def _phrase(text: str) -> str:
    """Fenced if Markdown would obey any of it. Escapes would spoil a command for a script."""
    return text if _prose(text) == text and not re.search("[`\n]", text) else _fenced(text)


def _fenced(text: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}\n{text}\n{fence}"


def _quoted(markdown: str, where: str) -> str:
    lines = [*re.split(r"\r\n?|\n", markdown), ""] if markdown else []
    return "\n".join(f"> {line}" for line in [*lines, _prose(" ".join(where.split()))])
