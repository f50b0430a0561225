"""Compares prompts for the student before distillation, so that the baseline is a fair one.

    python benchmarks/base_prompts.py DOCS QUESTIONS.jsonl

A question is used if just one chunk of its document holds a gold answer, and is read against that.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from figures import percent
from quality import read_lines

from kb_distill.core.chunk import Chunk
from kb_distill.documents.files import read_document
from kb_distill.models.engine.generation import Generator
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.pipeline.choice import default_models
from kb_distill.text.prompting import NO_ANSWER, Message, Prompts
from kb_distill.text.squad import best_f1

PROMPTS = Prompts()
EXAMPLES = json.loads(PROMPTS.texts["answer_examples.json"])
INSTRUCTION = "Answer with the shortest exact words of the passage."


def no_examples(chunk: Chunk, question: str) -> list[Message]:
    return [Message("user", f"Passage: {chunk.text}\n\nQuestion: {question}\n{INSTRUCTION}")]


def facts_only(chunk: Chunk, question: str) -> list[Message]:
    """One short fact for each example passage, and no mention of declining."""
    messages = [Message("system", INSTRUCTION)]
    for example in EXAMPLES:
        turn = example["turns"][0]
        asked = f"Passage: {example['passage']}\n\nQuestion: {turn['question']}"
        messages += [Message("user", asked), Message("assistant", turn["answer"])]
    return [*messages, Message("user", f"Passage: {chunk.text}\n\nQuestion: {question}")]


def reminded(chunk: Chunk, question: str) -> list[Message]:
    """The same, with the instruction after every question."""
    return [
        Message("user", f"{m.content}\n{INSTRUCTION}") if m.role == "user" else m
        for m in facts_only(chunk, question)
    ]


VARIANTS: dict[str, Callable[[Chunk, str], list[Message]]] = {
    "shipped": PROMPTS.answer,
    "no examples": no_examples,
    "facts only": facts_only,
    "facts only, reminded": reminded,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("docs", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--model", default=default_models("en", 0)["student"])
    parser.add_argument("--chunks", type=int, default=30, help="how many, drawn with seed 0")
    args = parser.parse_args()

    chunks = {path.name: read_document(path).chunks for path in args.docs.iterdir()}
    asked = defaultdict(list)
    for question in read_lines(args.questions):
        holding = [
            c for c in chunks[question["doc"]] if any(a in c.text for a in question["answers"])
        ]
        if len(holding) == 1:
            asked[holding[0]].append(question)
    sample = random.Random(0).sample(list(asked), args.chunks)

    model = load_model(ModelRef(args.model).folder())
    tokenizer, generator = model.tokenizer, Generator(model)
    for name, build in VARIANTS.items():
        scores = []
        for chunk in sample:
            prompts = [tokenizer.prompt(build(chunk, q["question"])) for q in asked[chunk]]
            replies = generator.generate(prompts, 24, barred_first=tokenizer.encode(NO_ANSWER)[0])
            for question, reply in zip(asked[chunk], replies, strict=True):
                scores.append(best_f1(tokenizer.decode(reply.tokens), question["answers"]))
        print(f"{name:<22} F1 {percent(scores)} on {len(scores)} questions", flush=True)


if __name__ == "__main__":
    main()
