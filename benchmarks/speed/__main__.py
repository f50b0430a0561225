"""Runs kb-distill beside the usual libraries, on the same models, texts and threads.

    python benchmarks/speed KB QUESTIONS.jsonl [--only cold serving] [--book BOOK.pdf]

`training` needs a knowledge base with pairs, and `serving` logs nothing. Keep the machine otherwise
idle. `benchmarks/replies.py --plain` times warm replies against Ollama.
"""

import argparse
import gc
import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))

import ours
import plain
from load import serve
from measuring import kb_distill, measure

from kb_distill import KnowledgeBase
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.hub import ModelRef
from kb_distill.retrieval.encoders import Embedder
from kb_distill.store.masked import MaskedCorpus
from kb_distill.text.prompting import Prompts
from kb_distill.text.question_file import read_questions
from kb_distill.training.examples import reading_examples
from kb_distill.training.lessons import book_lessons
from kb_distill.training.targets import Targets


def report(work: str, mine: float, theirs: float, ratio: float, **more: float) -> None:
    figures = {"ours": mine, "baseline": theirs, "ratio": ratio, **more}
    print(json.dumps({"work": work} | {k: round(v, 2) for k, v in figures.items()}), flush=True)


def folder_of(kb: KnowledgeBase, role: str) -> Path:
    with kb.store() as store:
        return store.state.models[role].folder()


def labelling(kb: KnowledgeBase, args: argparse.Namespace) -> None:
    teacher, chunks = folder_of(kb, "teacher"), random.Random(0).sample(kb.chunks(), args.chunks)
    kept, tokens, seconds = ours.label(teacher, chunks, args.requests)
    config = json.loads((teacher / "config.json").read_text(encoding="utf-8"))
    weights = sum(path.stat().st_size for path in teacher.glob("model*.safetensors")) / 2
    in_products = weights - config["vocab_size"] * config["hidden_size"]
    ceiling = ours.int8_operations_a_second() / (2 * in_products)
    rate, pace = tokens / seconds, 60 * kept / seconds
    report("teacher's tokens a second", rate, ceiling, rate / ceiling, pairs_a_minute=pace)


def training(kb: KnowledgeBase, args: argparse.Namespace) -> None:
    student, prompts = folder_of(kb, "student"), Prompts()
    with kb.store() as store:
        corpus = MaskedCorpus(store)
        lessons = book_lessons(corpus)
        pairs = [lesson.pair for lesson in lessons if lesson.own]
    targets = Targets(ChatTokenizer(student), ModelRef(str(folder_of(kb, "teacher"))), 1.0)
    examples = reading_examples(lessons, prompts, targets)
    mine = ours.pairs_a_second(student, examples, steps=args.pairs // 2)
    drawn = random.Random(0).sample(pairs, args.pairs)
    shown = [(prompts.student(corpus.chunk(p.chunk), p.question), p.answer) for p in drawn]
    theirs = plain.sft_pairs_a_second(student, shown)
    report("pairs trained a second", mine, theirs, mine / theirs)


def cold(kb: KnowledgeBase, args: argparse.Namespace) -> None:
    """One `ask` in the terminal, against importing torch and then answering with a warm model."""
    questions = [line.question for line in read_questions(args.questions)]
    fact = next(q for q in questions if kb.ask(q, "student").form == "phrase")
    for route, times in (("student", 3), ("teacher", 1)):
        warm = [kb.ask(fact, route).seconds for _ in range(2)][-1]
        command = kb_distill(kb.folder, "ask", fact, "--route", route)
        costs = [measure(command, args.scratch / "out") for _ in range(times)]
        imports = [
            measure([sys.executable, "-c", "import torch"], args.scratch / "out") for _ in costs
        ]
        mine, floor = (median(cost.seconds for cost in own) for own in (costs, imports))
        more = {"warm": warm, "peak_gb": costs[0].peak_gb}
        report(
            f"a cold ask of the {route}: seconds", mine, floor + warm, mine / (floor + warm), **more
        )


def indexing(_: KnowledgeBase, args: argparse.Namespace) -> None:
    """The baseline is given the texts that we embed, and does not have to read the book."""
    kb = KnowledgeBase(args.scratch / "kb")
    cost = measure(kb_distill(kb.folder, "ingest", args.book, "--index-only"), args.scratch / "out")
    embedder, chunks = Embedder(ModelRef(kb.status().models["embedder"])), kb.chunks()
    with patch.object(embedder, "encode", wraps=embedder.encode) as encode:
        started = time.monotonic()
        embedder.chunks(chunks)
        alone = time.monotonic() - started
    prefix, texts = encode.call_args.args
    texts = [prefix + text for text in texts]
    whole, theirs = plain.embedding_seconds(folder_of(kb, "embedder"), texts, args.scratch)
    report(
        "ingest --index-only: seconds",
        cost.seconds,
        whole,
        whole / cost.seconds,
        peak_gb=cost.peak_gb,
    )
    report("chunks embedded a second", len(chunks) / alone, len(chunks) / theirs, theirs / alone)


def serving(kb: KnowledgeBase, args: argparse.Namespace) -> None:
    """Neither side's time to start or to load a model counts."""
    lines = random.Random(0).sample(read_questions(args.questions), args.asked)
    questions, file, out = (
        [one.question for one in lines],
        args.scratch / "q.json",
        args.scratch / "out",
    )
    file.write_text(json.dumps(questions), encoding="utf-8")
    measure(kb_distill(kb.folder, "ask", "--file", file, "--route", args.route), out)
    theirs = len(lines) / sum(json.loads(line)["seconds"] for line in out.read_bytes().splitlines())
    with serve(kb.folder, "--no-log") as server, ThreadPoolExecutor(16) as clients:
        for route in ("student", "teacher"):
            server.ask("Who wrote this?", route=route)
        started, cpu = time.monotonic(), server.process.cpu_times().user
        replies = list(
            clients.map(lambda question: server.ask(question, route=args.route), questions)
        )
        seconds, cpu = time.monotonic() - started, server.process.cpu_times().user - cpu
    mine = sum("refused" not in reply for reply in replies) / seconds
    report("replies a second to 16 clients", mine, theirs, mine / theirs, cores=cpu / seconds)


def main() -> None:
    works = {work.__name__: work for work in (cold, indexing, serving, labelling, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--only", nargs="+", choices=works, default=list(works))
    parser.add_argument("--book", type=Path, default=Path("corpora/handbook.pdf"), help="to index")
    parser.add_argument("--chunks", type=int, default=3, help="to label")
    parser.add_argument("--requests", type=int, default=8, help="for each of them")
    parser.add_argument("--pairs", type=int, default=12, help="trained on by the baseline")
    parser.add_argument("--asked", type=int, default=32, help="questions for the server")
    parser.add_argument("--route", default="auto", help="of those")
    args = parser.parse_args()
    for name in args.only:
        with TemporaryDirectory() as scratch:
            args.scratch = Path(scratch)
            works[name](KnowledgeBase(args.kb), args)
        gc.collect()


if __name__ == "__main__":
    main()
