"""Checks questions, and reads a file of them."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kb_distill.core.errors import KBError
from kb_distill.core.settings import MAX_QUESTION_CHARS
from kb_distill.text.question_forms import BadLine, Number, records

_EXAMPLES = {False: '{"question": "Why?"}', True: '{"question": "Who?", "answers": ["Ada"]}'}
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


@dataclass(frozen=True)
class Question:
    question: str
    answers: list[str]  # none if it is unanswerable, or if they were not asked for
    record: dict[str, Any] = field(default_factory=dict)  # with all its fields
    line: int = 0
    points: list[list[str]] = field(default_factory=list)  # each with its wordings


def as_typed(question: str) -> str:
    """A question that is fit to ask, as if typed.

    Pasted text brings decomposed accents and no-break spaces, which models read differently.
    """
    if not question.strip():
        raise KBError("The question is empty. Write one.")
    if len(question) > MAX_QUESTION_CHARS:
        raise KBError(f"The question is over {MAX_QUESTION_CHARS} characters long. Shorten it.")
    if any("\ud800" <= char <= "\udfff" for char in question):
        raise KBError("The question is not valid Unicode. Send it as UTF-8.")
    return unicodedata.normalize("NFC", question).replace("\xa0", " ")


def read_questions(path: Path, *, answers: bool = False) -> list[Question]:
    """Every question is checked before any is answered, so that a bad one wastes no model time."""
    questions = []
    try:
        for line, record in records(text_of(path), path.suffix.lower()):
            try:
                questions.append(_parse(record, line, answers))
            except KBError as error:
                raise BadLine(line, str(error)) from error
    except BadLine as error:
        raise KBError(f"{path}, {error}") from error
    if not questions:
        raise KBError(f"{path} holds no questions. Add lines like {_EXAMPLES[answers]}.")
    return questions


def text_of(path: Path, holding: str = "questions") -> str:
    if path.suffix.lower() in _WORKBOOKS:
        raise KBError(f"{path} is a workbook. Save its sheet of {holding} as CSV.")
    from kb_distill.text.decoding import decode  # which a single question should not wait for

    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise KBError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _parse(record: Any, line: int, with_answers: bool) -> Question:
    question = record.get("question") if isinstance(record, dict) else None
    if not isinstance(question, str) or isinstance(question, Number):
        raise KBError(f'There is no "question" in words. Write it like {_EXAMPLES[with_answers]}.')
    typed = as_typed(question)
    if not with_answers:
        return Question(question, [], record, line)
    if "answers" not in record:
        raise KBError(
            'This question has no answer. Add a column headed "answer", or write lines like '
            f"{_EXAMPLES[True]}. An empty answer means that the documents don't say."
        )
    given = record["answers"]
    texts = map(_answer, given if isinstance(given, list) else [given])
    golds = [unicodedata.normalize("NFC", text) for text in texts if text.strip()]
    return Question(typed, golds, record, line, _points(record.get("points") or []))


def _answer(given: object) -> str:
    if isinstance(given, bool):
        return "yes" if given else "no"
    if given is None or isinstance(given, str):
        return str(given or "")
    raise KBError('An answer must be text or a number, like "Ada", 4 or ["Ada", "Lovelace"].')


def _points(given: object) -> list[list[str]]:
    """A point with one wording may be a plain string."""
    if isinstance(given, list):
        points = [point if isinstance(point, list) else [point] for point in given]
        if all(p and all(isinstance(text, str) and text.strip() for text in p) for p in points):
            return [[unicodedata.normalize("NFC", text) for text in point] for point in points]
    raise KBError(
        '"points" must list the wordings of each point, like [["halt", "stop"], ["key"]].'
    )
