"""Runs pandoc, which reads AsciiDoc and LaTeX, with no access to files or the network."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pypandoc

from kb_distill.core.errors import KBError
from kb_distill.core.progress import listed
from kb_distill.documents.html import parse_html, parts_of
from kb_distill.documents.parts import Part

# A macro that calls itself never ends.
MAX_SECONDS = 120
_MAX_FAULTS = 10
_OPTIONS = (
    *("+RTS", "-M2g", "-RTS", "--sandbox", f"--data-dir={os.devnull}", "--verbose"),
    *("--to=html", "--standalone", "--mathml", "--wrap=none", "--syntax-highlighting=none"),
    "--reference-location=section",
)
_PARSE_ERROR = 64


@dataclass
class Source:
    """Text for pandoc, in blocks of which any may be left out without upsetting the others."""

    path: Path
    syntax: str
    blocks: list[tuple[int, str]]  # each with its line in the file
    # Where in the text a parse error's message points.
    offset_of: Callable[[str, str], int | None]
    unread: list[int] = field(default_factory=list)  # the lines of the blocks left out

    def convert(self, prologue: str = "") -> tuple[str, str]:
        """The HTML and the log. Pandoc stops at its first fault, so it is run again without it."""
        while True:
            text = prologue + "".join(block for _, block in self.blocks)
            done = _run(text, self.syntax, self.path)
            if not done.returncode:
                return done.stdout, done.stderr
            offset = self.offset_of(text, done.stderr) if done.returncode == _PARSE_ERROR else None
            if offset is None or not self.blocks or len(self.unread) == _MAX_FAULTS:
                cause = " ".join(done.stderr.strip().split("\n")[-3:])[-200:]
                where = f"from line {min(self.unread)} on" if self.unread else f"({cause})"
                raise KBError(f"{self.path} cannot be parsed {where}. Export it as PDF or HTML.")
            self.unread.append(self.blocks.pop(self._block_at(offset - len(prologue)))[0])

    def warnings(self) -> list[str]:
        lines = listed([str(line) for line in sorted(self.unread)], _MAX_FAULTS)
        left_out = (
            f"{self.path} has blocks that could not be parsed, and were left out, at line {lines}. "
            "Export it as PDF or HTML to include them."
        )
        return [left_out] if self.unread else []

    def _block_at(self, offset: int) -> int:
        for number, (_, block) in enumerate(self.blocks):
            if (offset := offset - len(block)) < 0:
                return number
        return len(self.blocks) - 1


def read_pandoc_html(html: str, path: Path) -> list[Part]:
    root = parse_html(html, path)
    for header in root.xpath("//header[@id='title-block-header']"):
        header.tag = "div"
        for title in header.iterfind("h1"):
            title.set("aria-level", "0")
    for struck in root.find_class("line-through"):
        struck.tag = "del"
    for citation in root.xpath("//span[@data-cites][not(node())]"):
        citation.text = f"[{citation.get('data-cites')}]"
    for icon in root.xpath("//img[@class='icon'][not(@alt)]"):
        icon.set("alt", Path(icon.get("src", "")).stem)
    for link in root.iter("a"):
        link.attrib.pop("href", None)  # an author's list of cross-references is not a menu
    return parts_of(root)


def _run(text: str, syntax: str, path: Path) -> subprocess.CompletedProcess[str]:
    try:
        # pypandoc's own call has no time limit.
        return subprocess.run(
            [pypandoc.get_pandoc_path(), *_OPTIONS, f"--from={syntax}"],
            input=text,
            capture_output=True,
            encoding="utf-8",
            timeout=MAX_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise KBError(
            f"{path} was not converted within {MAX_SECONDS} s. Export it as PDF or HTML."
        ) from error
