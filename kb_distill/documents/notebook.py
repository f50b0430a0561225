"""Reads a Jupyter notebook: its Markdown, its code, and the text that the code printed."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from kb_distill.core.errors import KBError
from kb_distill.documents.markdown import read_markdown
from kb_distill.documents.parts import Block, Part, Reading
from kb_distill.text.decoding import without_escapes

Lines = str | list[str]

# What Python prints for a figure, a widget or any other object that has no text.
_PLACEHOLDER = re.compile(r"(?s)\[?<[^\n]*>\]?")


class _Output(msgspec.Struct):
    name: str = ""
    text: Lines = ""
    data: dict[str, Any] = {}


class _Cell(msgspec.Struct):
    cell_type: str
    source: Lines = ""
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def read_notebook(text: str, path: Path) -> Reading:
    try:
        # Widgets save NaN, which only this parser takes.
        notebook = msgspec.convert(json.loads(text), _Notebook)
    except (ValueError, msgspec.MsgspecError) as error:
        raise KBError(
            f"{path} is damaged, or is from before Jupyter's format 4 ({error}). "
            "Open it in Jupyter, and save it again."
        ) from error
    parts: list[Part] = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            parts += _markdown(cell.source)
        elif cell.cell_type == "code":
            parts += _code(cell.source)
            for output in cell.outputs:
                parts += _printed(output)
    return Reading(parts)


def _markdown(lines: Lines) -> list[Part]:
    """Each cell is parsed alone, as Jupyter does, so that an open fence ends with it."""
    parts = read_markdown("".join(lines).replace("\r\n", "\n"))
    return [replace(p, gap=p.gap or "\n\n") if isinstance(p, Block) else p for p in parts]


def _code(lines: Lines) -> list[Part]:
    code = "".join(lines).replace("\r\n", "\n").strip("\n").rstrip()
    return [Block(code, "code")] if code else []


def _printed(output: _Output) -> list[Part]:
    if "text/markdown" in output.data:
        return _markdown(output.data["text/markdown"])
    pictured = any(kind.startswith(("image/", "application/vnd.jupyter")) for kind in output.data)
    text = "".join(output.text or output.data.get("text/plain", "")).replace("\r\n", "\n")
    if pictured or output.name == "stderr" or _PLACEHOLDER.fullmatch(text.strip()):
        return []
    # A progress bar writes over its own line.
    lines = without_escapes(text).split("\n")
    return _code("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))
