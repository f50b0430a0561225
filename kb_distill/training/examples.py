"""Turns pairs into what the student will meet in use.

A row has `group`, `prompt` and the columns of `Targets`. Rows of one group share the start of their
prompts.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from datasets import Dataset

from kb_distill.core.chunk import Chunk
from kb_distill.models.chat import ChatTokenizer
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Pair, StoredChunk
from kb_distill.text.matching import is_yes_or_no, overlap
from kb_distill.text.prompting import NO_ANSWER, Prompts
from kb_distill.training.targets import Targets

_PAIRS_FOR_EACH_DISTRACTOR = 4
_ROWS_FOR_EACH_CASUAL = 5


def reading_examples(
    pairs: Sequence[Pair],
    chunk: Callable[[int], StoredChunk],
    retriever: Retriever,
    prompts: Prompts,
    targets: Targets,
) -> Dataset:
    """A question and one retrieved passage, from the training pairs. `chunk` gives one by its id.

    Every question is shown with its own passage. Some are also shown with another passage that
    search returns for them, to which the reply is that it does not answer.
    """
    pairs = [pair for pair in pairs if pair.split == "train"]
    shown = [(pair.chunk, pair.question, targets.of(pair)) for pair in pairs]

    # Only training passages serve as distractors: held-out ones stay unseen, and these cost no
    # extra reading, since the question joins those that the passage already has.
    trained_on = {pair.chunk for pair in pairs}
    silent = targets.hard(NO_ANSWER)
    askers = [p for p in pairs if not is_yes_or_no(p.answer)][::_PAIRS_FOR_EACH_DISTRACTOR]
    shortlists = retriever.shortlists([pair.question for pair in askers]) if askers else []
    for pair, shortlist in zip(askers, shortlists, strict=True):
        for other in (c.id for c in shortlist if c.id != pair.chunk and c.id in trained_on):
            if overlap(chunk(other).text, pair.answer) < 0.5:
                shown.append((other, pair.question, silent))
                break
    return as_rows(shown, chunk, prompts, targets.tokenizer)


def as_rows(
    shown: Sequence[tuple[int, str, dict[str, Any]]],
    chunk: Callable[[int], Chunk],
    prompts: Prompts,
    tokenizer: ChatTokenizer,
) -> Dataset:
    """From each passage's number, question and target."""
    return Dataset.from_list(
        [
            {
                "group": number,
                "prompt": tokenizer.prompt(
                    prompts.student(chunk(number), _as_asked(question, index))
                ),
            }
            | target
            for index, (number, question, target) in enumerate(shown)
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
