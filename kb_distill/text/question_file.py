"""Checks questions, and reads a JSON Lines file of them."""

import json
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kb_distill.core.errors import KBError
from kb_distill.core.settings import MAX_QUESTION_CHARS

_EXAMPLES = {False: '{"question": "Why?"}', True: '{"question": "Who?", "answers": ["Ada"]}'}


@dataclass(frozen=True)
class Question:
    question: str
    answers: list[str]  # none if it is unanswerable, or if they were not asked for
    record: dict[str, Any] = field(default_factory=dict)  # the whole line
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
    """Every line is checked before any is answered, so that a bad one wastes no model time."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise KBError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise KBError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    questions = []
    for number, line in enumerate(lines, 1):
        try:
            questions += [replace(_parse(line, answers), line=number)] if line.strip() else []
        except KBError as error:
            raise KBError(f"{path}, line {number}: {error}") from error
    if not questions:
        raise KBError(f"{path} holds no questions. Add lines like {_EXAMPLES[answers]}.")
    return questions


def _parse(line: str, with_answers: bool) -> Question:
    try:
        record = json.loads(line)
    except ValueError:
        record = None
    if isinstance(record, dict) and isinstance(question := record.get("question"), str):
        typed = as_typed(question)
        if not with_answers:
            return Question(question, [], record)
        answers = record.get("answers", [record.get("answer")])
        if isinstance(answers, list) and all(isinstance(answer, str) for answer in answers):
            golds = [unicodedata.normalize("NFC", answer) for answer in answers if answer.strip()]
            return Question(typed, golds, record, points=_points(record.get("points") or []))
    raise KBError(f"Each line must be one JSON object, like {_EXAMPLES[with_answers]}.")


def _points(given: object) -> list[list[str]]:
    """A point with one wording may be a plain string."""
    if isinstance(given, list):
        points = [point if isinstance(point, list) else [point] for point in given]
        if all(p and all(isinstance(text, str) and text.strip() for text in p) for p in points):
            return [[unicodedata.normalize("NFC", text) for text in point] for point in points]
    raise KBError(
        '"points" must list the wordings of each point, like [["halt", "stop"], ["key"]].'
    )
