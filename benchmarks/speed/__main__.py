"""Runs kb-distill beside the usual libraries, on the same models, chunks and threads.

    python benchmarks/speed KB QUESTIONS.jsonl

KB is a knowledge base with a student. Keep the machine otherwise idle.
"""

import argparse
import gc
import json
import random
import time
from pathlib import Path
from statistics import fmean, median

import ours
import plain
import torch

from kb_distill import KnowledgeBase
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.hardware import float_type
from kb_distill.models.hub import ModelRef
from kb_distill.store.masked import MaskedCorpus
from kb_distill.text.prompting import Prompts
from kb_distill.text.question_file import read_questions
from kb_distill.training.examples import reading_examples
from kb_distill.training.targets import Targets


def report(work: str, mine: float, theirs: float, ratio: float, **more: float) -> None:
    figures = {"ours": mine, "baseline": theirs, "ratio": ratio, **more}
    print(json.dumps({"work": work} | {k: round(v, 2) for k, v in figures.items()}), flush=True)


def folder_of(kb: KnowledgeBase, role: str) -> Path:
    with kb.store() as store:
        return store.state.models[role].folder()


def labelling(kb: KnowledgeBase, args: argparse.Namespace) -> None:
    teacher, chunks = folder_of(kb, "teacher"), random.Random(0).sample(kb.chunks(), args.chunks)
    kept, tokens, seconds = ours.label(teacher, chunks)
    config = json.loads((teacher / "config.json").read_text(encoding="utf-8"))
    weights = sum(path.stat().st_size for path in teacher.glob("model*.safetensors")) / 2
    in_products = weights - config["vocab_size"] * config["hidden_size"]
    ceiling = ours.int8_operations_a_second() / (2 * in_products)
    baseline, started = plain.PlainTeacher(teacher, torch.float32), time.monotonic()
    theirs = 60 * baseline.label(chunks) / (time.monotonic() - started)
    mine, rate = 60 * kept / seconds, tokens / seconds
    report("kept pairs a minute", mine, theirs, mine / theirs)
    report("teacher's tokens a second, against the int8 ceiling", rate, ceiling, rate / ceiling)


def training(kb: KnowledgeBase, args: argparse.Namespace) -> None:
    student, prompts = folder_of(kb, "student"), Prompts()
    with kb.store() as store:
        corpus = MaskedCorpus(store)
        pairs = [pair for pair in corpus.pairs(soft_targets=True) if pair.split == "train"]
    targets = Targets(ChatTokenizer(student), ModelRef(str(folder_of(kb, "teacher"))), 1.0)
    examples = reading_examples(pairs, corpus.chunk, kb.load().retriever, prompts, targets)
    mine = ours.pairs_a_second(student, examples, steps=args.pairs // 2)
    drawn = random.Random(0).sample(pairs, args.pairs)
    shown = [(prompts.student(corpus.chunk(p.chunk), p.question), p.answer) for p in drawn]
    theirs = plain.sft_pairs_a_second(student, shown)
    report("pairs trained a second", mine, theirs, mine / theirs)


def answering(kb: KnowledgeBase, args: argparse.Namespace) -> None:
    """The baseline has transformers' default type for the teacher where that is fast: bfloat16."""
    lines = random.Random(0).sample(read_questions(args.questions), args.asked + 1)
    warm_up, *questions = (line.question for line in lines)
    times = {}
    for route in ("student", "teacher", "auto"):
        kb.ask(warm_up, route)
        times[route] = [kb.ask(question, route).seconds for question in questions]
    baseline, theirs = plain.PlainTeacher(folder_of(kb, "teacher"), float_type()), []
    for question in [warm_up, *questions[: args.asked_plainly]]:
        started = time.monotonic()
        baseline.answer(question, [hit.chunk for hit in kb.load().retriever.search(question, 3)])
        theirs.append(time.monotonic() - started)
    for work, mine, other in (
        ("student's median seconds", median(times["student"]), median(theirs[1:])),
        ("cascade's mean seconds", fmean(times["auto"]), fmean(theirs[1:])),
        ("the same, against our own teacher", fmean(times["auto"]), fmean(times["teacher"])),
    ):
        report(work, mine, other, other / mine)


def main() -> None:
    works = {work.__name__: work for work in (labelling, training, answering)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--only", nargs="+", choices=works, default=list(works))
    parser.add_argument("--chunks", type=int, default=4, help="labelled by both sides")
    parser.add_argument("--pairs", type=int, default=24, help="trained on by the baseline")
    parser.add_argument("--asked", type=int, default=30, help="questions for each of our routes")
    parser.add_argument("--asked-plainly", type=int, default=8, help="of those, for the baseline")
    args = parser.parse_args()
    for name in args.only:
        works[name](KnowledgeBase(args.kb), args)
        gc.collect()


if __name__ == "__main__":
    main()
