"""Reads the texts, the labels and the examples. Every complaint names its line."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kb_distill.core.errors import KBError
from kb_distill.text.question_file import text_of
from kb_distill.text.question_forms import DELIMITERS, OPENS_JSON, BadLine, json_values, rows

# The headings that each field may have, the likeliest first.
_HEADINGS = {
    "text": ("text", "message", "utterance", "sentence", "query"),
    "label": ("label", "intent", "category", "class"),
}
_TABLES = (".csv", ".tsv")


@dataclass(frozen=True)
class Label:
    name: str
    description: str = ""

    @property
    def in_words(self) -> str:
        words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_", " ", self.name).lower()
        return f"{words}: {self.description}" if self.description else words


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).encode(errors="replace").decode().split())


def read_labels(path: Path) -> list[Label]:
    labels: dict[str, tuple[int, Label]] = {}
    for line, written in enumerate(text_of(path, "labels").split("\n"), 1):
        name, *description = map(str.strip, re.split(r":(?: |$)|：", tidy(written), maxsplit=1))
        if not name and description:
            raise KBError(f"{path}, line {line}: There is no label before the colon.")
        if (key := name.casefold()) in labels:
            raise KBError(f"{path}, line {line}: {name} is also on line {labels[key][0]}.")
        if name:
            labels[key] = line, Label(name, *description)
    if len(labels) < 2:
        line, held = next(((n, f"only {one.name}") for n, one in labels.values()), (1, "no label"))
        raise KBError(f"{path}, line {line}: It holds {held}. Give two or more, one a line.")
    return [label for _, label in labels.values()]


def read_texts(path: Path) -> list[str]:
    """As written. A record's text may be empty."""
    return [text for _, (text,) in _read(path, "text")]


def read_examples(path: Path, labels: list[Label]) -> dict[str, int]:
    """The number of each text's label."""
    numbers = {label.name.casefold(): number for number, label in enumerate(labels)}
    examples: dict[str, int] = {}
    for line, cells in _read(path, "text", "label"):
        text, name = map(tidy, cells)
        if (number := numbers.get(name.casefold())) is None:
            fault = f'"{name}" is not among the labels. Correct it, or add it to them.'
        elif not text:
            fault = "This example has no text."
        elif (first := examples.setdefault(text, number)) != number:
            fault = f"The same text has the label {labels[first].name} further up. Keep one."
        else:
            continue
        raise KBError(f"{path}, line {line}: {fault}")
    return examples


def _read(path: Path, *fields: str) -> list[tuple[int, list[str]]]:
    try:
        records = _records(text_of(path, "texts"), path.suffix.lower(), fields)
        found = [(line, [_cell(record, f, line) for f in fields]) for line, record in records]
        if not any(cells[0].strip() for _, cells in found):
            raise BadLine(1, "The file holds no text.")
    except BadLine as error:
        raise KBError(f"{path}, {error}") from error
    return found


def _records(text: str, suffix: str, fields: tuple[str, ...]) -> Iterator[tuple[int, Any]]:
    if suffix.startswith(".json") or re.match(OPENS_JSON, text):
        yield from json_values(text)
        return
    first = text.lstrip().partition("\n")[0].lower()
    for delimiter in DELIMITERS:
        names = [name.strip(' "') for name in first.split(delimiter)]
        if {*names} & {*_HEADINGS["text"]} and (suffix in _TABLES or "text" in names):
            for line, row in list(rows(text, delimiter))[1:]:
                if any(row[len(names) :]):
                    raise BadLine(line, f"Put a cell that holds {delimiter!r} in double quotes.")
                yield line, dict(zip(names, row + [""] * len(names), strict=False))
            return
    if first and (suffix in _TABLES or len(fields) > 1):
        raise BadLine(1, f'No column is headed "text". Add a first row like {",".join(fields)}.')
    yield from ((n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip())


def _cell(record: Any, field: str, line: int) -> str:
    given = record if isinstance(record, dict) else {"text": record}
    named = {name.strip().lower(): value for name, value in given.items()}
    value = next((named[name] or "" for name in _HEADINGS[field] if name in named), None)
    if not isinstance(value, str):
        raise BadLine(line, f'There is no "{field}" in words.')
    return str(value)
