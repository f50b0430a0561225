"""The student's answers, and which of them `auto` would escalate. No teacher is run."""

import time
from collections.abc import Callable

from figures import Records

from kb_distill.answering.choosing import read
from kb_distill.answering.reader import Reader
from kb_distill.answering.routing import Gate, cascade
from kb_distill.retrieval.search import Hit


def student_answers(
    search: Callable[[str, int], list[Hit]], student: Reader, gate: Gate, questions: Records
) -> Records:
    def answer(question: str) -> dict[str, object]:
        started = time.monotonic()
        hits = search(question, gate.policy.passages)
        reading = read(student, question, hits, gate.policy)
        return {
            "answer": reading.answer,
            "confidence": reading.confidence(gate.shift),
            "silent": reading.silent,
            # That is settled before the teacher speaks, so the student can stand in for it.
            "escalated": cascade(hits, lambda: reading, lambda: reading, gate).escalated,
            "seconds": time.monotonic() - started,
        }

    return [answer(question["question"]) for question in questions]
