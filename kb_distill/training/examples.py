"""Turns pairs into what the student will meet in use: a question and one retrieved passage."""

from collections.abc import Sequence
from typing import Any

from datasets import Dataset

from kb_distill.evaluation.grounding import is_yes_or_no, overlap
from kb_distill.models.chat import ChatTokenizer
from kb_distill.prompting import NO_ANSWER, Prompts
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Pair, StoredChunk
from kb_distill.teaching.soft_targets import SoftTargets

_PAIRS_FOR_EACH_DISTRACTOR = 3
_ROWS_FOR_EACH_CASUAL = 5


def build_examples(
    pairs: Sequence[Pair],
    retriever: Retriever,
    prompts: Prompts,
    tokenizer: ChatTokenizer,
    temperature: float,
) -> Dataset:
    """Rows of `chunk`, `prompt`, `target`, `top_tokens` and `top_probs`, from the training pairs.

    Every question is shown with its own passage. Some are also shown with another passage that
    search returns for them, to which the reply is that it does not answer. The last two columns
    are empty where there are no soft targets in the student's own vocabulary.
    """
    pairs = [pair for pair in pairs if pair.split == "train"]
    chunks = {chunk.id: chunk for chunk in retriever.chunks}
    rows: list[dict[str, Any]] = []

    def add(chunk: StoredChunk, pair: Pair, target: list[int], soft: SoftTargets | None) -> None:
        # The teacher always writes tidily; people often don't.
        casual = len(rows) % _ROWS_FOR_EACH_CASUAL == 1
        question = pair.question.lower().rstrip("?") if casual else pair.question
        rows.append(
            {
                "chunk": chunk.id,
                "prompt": tokenizer.prompt(prompts.student(chunk, question)),
                "target": target,
                "top_tokens": soft.top_tokens.tolist() if soft else [],
                "top_probs": soft.probabilities(temperature).tolist() if soft else [],
            }
        )

    for pair in pairs:
        if pair.tokenizer == tokenizer.fingerprint:
            soft = SoftTargets.from_bytes(pair.soft_targets)
            add(chunks[pair.chunk], pair, soft.tokens.tolist(), soft)
        else:
            add(chunks[pair.chunk], pair, [*tokenizer.encode(pair.answer), tokenizer.stop], None)

    # Only training passages serve as distractors: held-out ones stay unseen, and these cost no
    # extra reading, since the question joins those that the passage already has.
    trained_on = {pair.chunk for pair in pairs}
    askers = [p for p in pairs if not is_yes_or_no(p.answer)][::_PAIRS_FOR_EACH_DISTRACTOR]
    shortlists = retriever.shortlists([pair.question for pair in askers]) if askers else []
    for pair, shortlist in zip(askers, shortlists, strict=True):
        for chunk in shortlist:
            other = chunk.id != pair.chunk and chunk.id in trained_on
            if other and overlap(chunk.text, pair.answer) < 0.5:
                add(chunk, pair, tokenizer.encode(NO_ANSWER)[:1], None)
                break
    return Dataset.from_list(rows)
