"""Reads a JSON Lines file of questions."""

import json
from pathlib import Path

from kb_distill.errors import KBError
from kb_distill.knowledge_base import check_question


def read_questions(path: Path) -> list[str]:
    """Every line is checked before any is answered, so that a bad one wastes no model time."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise KBError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise KBError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    questions = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        question = record.get("question") if isinstance(record, dict) else None
        try:
            if not isinstance(question, str):
                raise KBError('Each line must be one JSON object, like {"question": "Why?"}.')
            check_question(question)
        except KBError as error:
            raise KBError(f"{path}, line {number}: {error}") from error
        questions.append(question)
    if not questions:
        raise KBError(f'{path} holds no questions. Add lines like {{"question": "Why?"}}.')
    return questions
