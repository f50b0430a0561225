"""Turns pairs into what the student will meet in use.

A row has `group`, `prompt` and the columns of `Targets`. Rows of one group share the start of their
prompts.
"""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from datasets import Dataset

from kb_distill.store import Pair
from kb_distill.text.prompting import Prompts
from kb_distill.training.lessons import Lesson
from kb_distill.training.targets import Targets

_ROWS_FOR_EACH_CASUAL = 5


def reading_examples(lessons: Sequence[Lesson], prompts: Prompts, targets: Targets) -> Dataset:
    """A question and one passage."""

    def target(lesson: Lesson) -> dict[str, Any]:
        if lesson.own and lesson.pair.is_phrase:
            return targets.of(lesson.pair)
        return targets.whether(lesson.answers, lesson.silent)

    numbers = {chunk: n for n, chunk in enumerate(dict.fromkeys(one.chunk for one in lessons))}
    return Dataset.from_list(
        [
            {
                "group": numbers[lesson.chunk],
                "prompt": targets.tokenizer.prompt(
                    prompts.student(lesson.chunk, _as_asked(lesson.pair.question, index))
                ),
            }
            | target(lesson)
            for index, lesson in enumerate(lessons)
        ]
    )


def recall_examples(
    pairs: Sequence[Pair],
    rewordings: Mapping[int, list[str]],
    prompts: Prompts,
    targets: Targets,
) -> Dataset:
    """A question alone, in each of its wordings, with the teacher's answer from the book.

    All splits are used: a fact that is held out cannot be known, and no threshold rests on this.
    """
    pairs = [pair for pair in pairs if pair.is_phrase]
    asked = [(p, question) for p in pairs for question in [p.question, *rewordings.get(p.id, [])]]
    random.Random(0).shuffle(asked)
    return Dataset.from_list(
        [
            {
                "group": 0,
                "prompt": targets.tokenizer.prompt(prompts.recall(_as_asked(question, index))),
            }
            | targets.of(pair)
            for index, (pair, question) in enumerate(asked)
        ]
    )


def _as_asked(question: str, row: int) -> str:
    """The teacher always writes tidily; people often don't."""
    return question.lower().rstrip("?？") if row % _ROWS_FOR_EACH_CASUAL == 1 else question
