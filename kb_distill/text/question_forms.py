"""The forms in which people save questions: JSON, a spreadsheet's table, or a plain list.

Each becomes records like those of JSON Lines, with the line on which they start.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from kb_distill.text.sentences import LIST_MARKER

Records = Iterator[tuple[int, Any]]

_TABLES = (".csv", ".tsv")
DELIMITERS = "\t;,|"
_TITLE_ROWS = 20  # that may stand above the headings
_FIELDS = {
    "question": re.compile(r"(?:your |test |user )?questions?(?: text)?|q|fragen?|问题|問題"),
    "answers": re.compile(
        r"(?:(?:correct|expected|gold|reference|right) )?(?:answers?|answer\(s\)|antwort(?:en)?)"
        r"(?: text| ?\d+)?|a|答案"
    ),
}
OPENS_JSON = r"""\s*(?:\{\s*["']|\[\s*[{"\]])"""  # and not "[urgent] Why?"
_FENCE = re.compile(r"\A```\w*$|^```(?=\s*\Z)", re.MULTILINE)  # as copied from a chat
_COMMENT = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)
_GAP = re.compile(r"[\s,]*")
_RULE = re.compile(r"[\s:=-]*")
_MARKS = ("?", "？", "؟")


class BadLine(Exception):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


class Number(str):
    """As it was written: an answer of 4.50 is not 4.5."""


_JSON = json.JSONDecoder(parse_int=Number, parse_float=Number)


def records(text: str, suffix: str) -> Records:
    text = _FENCE.sub("", text)
    uncommented = _COMMENT.sub("", text)
    if re.match(r"\s*[{[]" if suffix.startswith(".json") else OPENS_JSON, uncommented):
        return _json(uncommented)
    for delimiter in DELIMITERS:
        with suppress(BadLine):  # quotes that are wrong for one delimiter are right for another
            for line, row in islice(rows(text, delimiter), _TITLE_ROWS):
                if "question" in (names := list(map(_field, row))):
                    if len(names) > 1 or delimiter == DELIMITERS[-1]:
                        return _table(text, delimiter, line, names)
                    break
                if any(cell.endswith(_MARKS) for cell in row):
                    break
    # JSON Lines with a bad first line must not pass for a list of very odd questions.
    return _json(uncommented) if '\n{"' in text else _without_headings(text, suffix)


def _field(name: str) -> str:
    name = " ".join(name.replace("_", " ").lower().strip(" *:\"'").split())
    return next((field for field, names in _FIELDS.items() if names.fullmatch(name)), name)


def _json(text: str) -> Records:
    return ((line, _named(item)) for line, value in json_values(text) for item in _unwrapped(value))


def json_values(text: str) -> Records:
    """One array, or values one after another on any number of lines each."""
    start = len(text) - len(text.lstrip())
    in_array = text.startswith("[", start)
    at, counted, line = start + in_array, 0, 1
    while (at := at + len(_matched(_GAP, text, at))) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if in_array and text[at] == "]":
            in_array, at = False, at + 1
            continue
        try:
            value, at = _JSON.raw_decode(text, at)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise BadLine(line, f"This is not valid JSON. {error.msg}: {place}.") from error
        except RecursionError as error:
            raise BadLine(line, "This JSON is nested too deeply to be a question.") from error
        yield line, value
    if in_array:
        raise BadLine(line, "The file ends before its array is closed. It may have been cut off.")


def _matched(pattern: re.Pattern[str], text: str, at: int) -> str:
    return match[0] if (match := pattern.match(text, at)) else ""


def _unwrapped(value: Any) -> list[Any]:
    """The list in `{"questions": [...]}` or `{"data": [...]}`, or else the value alone."""
    if not isinstance(value, dict) or "question" in value:
        return [value]
    lists = map(value.get, ("questions", "data"))
    return next((items for items in lists if isinstance(items, list)), [value])


def _named(value: Any) -> Any:
    if isinstance(value, dict):
        return {_field(key): item for key, item in value.items()} | value
    return {"question": value} if type(value) is str else value


def rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if not all(map(_RULE.fullmatch, row)):
                yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        advice = 'Close each quoted cell, and write a quote inside one as "".'
        raise BadLine(line, f"The quotes of this row do not match. {advice}") from error


def _table(text: str, delimiter: str, header: int, names: list[str]) -> Records:
    if len(names) == 1:
        yield from ((line, record) for line, record in _list(text) if line > header)
        return
    if names.count("question") > 1:
        raise BadLine(header, "Two columns are headed as the question. Rename one.")
    for line, row in rows(text, delimiter):
        if line <= header or list(map(_field, row)) == names:
            continue
        if any(row[len(names) :]):
            advice = f"Put a cell that holds {delimiter!r} in double quotes."
            raise BadLine(line, f"This row has more cells than there are headings. {advice}")
        cells = list(zip(names, [*row, *[""] * len(names)], strict=False))
        record: dict[str, Any] = dict(cells)
        if "answers" in record:
            record["answers"] = [a for name, c in cells if name == "answers" for a in _listed(c)]
        if record.get("points"):
            record["points"] = _listed(record["points"])
        yield line, record


def _listed(cell: str) -> list[Any]:
    """A cell may hold a JSON list."""
    with suppress(ValueError, RecursionError):
        if cell.startswith(('["', "[[", "[]")):
            return _JSON.decode(cell)
    return [cell]


def _without_headings(text: str, suffix: str) -> Records:
    """Only question marks can show which of two columns is which."""
    for delimiter in DELIMITERS[:3] if suffix in _TABLES else "\t":
        table = []
        with suppress(BadLine):
            table = list(rows(text, delimiter))
        if not table or not any(table[0][1][1:]):
            continue
        if all(row[0].endswith(_MARKS) and not any(row[2:]) for _, row in table):
            return ((line, {"question": row[0], "answers": row[1:]}) for line, row in table)
        line, first = table[0]
        is_grid = len(table) > 1 and all(len(row) > 1 for _, row in table)
        if is_grid or not first[-1].endswith(_MARKS):
            raise BadLine(line, 'No column is headed "question". Add a row like question,answer.')
    return _list(text)


def _list(text: str) -> Records:
    for line, written in enumerate(text.split("\n"), 1):
        question = written.strip().rstrip(",;")
        if quoted := re.fullmatch(r'"((?:[^"]|"")*)"', question):  # by a spreadsheet
            question = quoted[1].replace('""', '"')
        is_title = re.match(r"#+ ", question) and not question.endswith(_MARKS)
        if not is_title and not _RULE.fullmatch(question):
            yield line, {"question": question[len(_matched(LIST_MARKER, question, 0)) :]}
