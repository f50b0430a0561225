"""Students that learn from soft targets, against twins that take the same steps on hard labels.

    python benchmarks/hard_labels.py KB QUESTIONS.jsonl --seeds 3 --out runs/hard

The knowledge base has been distilled, so that it has pairs. No choice rests on the result, so every
question is scored. Answers stay in --out, and are reused.
"""

import argparse
import json
import math
from functools import cache, partial
from pathlib import Path

from figures import Records, answer_figures, kept
from quality import read_lines, sampled
from student_alone import student_answers

from kb_distill import KnowledgeBase
from kb_distill.answering.answerer import gate_of
from kb_distill.answering.reader import ModelReader
from kb_distill.core.settings import Settings
from kb_distill.core.statistics import difference
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.language_model import load_model
from kb_distill.store import Store, versions
from kb_distill.store.masked import MaskedCorpus
from kb_distill.text.prompting import Prompts
from kb_distill.text.squad import best_f1
from kb_distill.training.examples import reading_examples
from kb_distill.training.lessons import book_lessons
from kb_distill.training.targets import Targets
from kb_distill.training.trainer import learning_rate, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int, help="score this many questions, drawn with seed 0")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=Settings.epochs)
    args = parser.parse_args()
    questions = sampled(read_lines(args.questions), args.sample)

    store, search = Store(args.kb), cache(KnowledgeBase(args.kb).load().retriever.search)
    _, version = versions.active_version(store)
    student, prompts = version.student.folder(), Prompts(args.kb / "prompts")
    targets = Targets(ChatTokenizer(student), store.state.teachers[0], Settings.temperature)
    examples = reading_examples(book_lessons(MaskedCorpus(store)), prompts, targets)

    def answers(out: Path, settings: Settings) -> Records:
        out.mkdir(parents=True, exist_ok=True)
        start, end = versions.starter_folder(store), (math.inf, out / "checkpoint.pt", out)
        rate = learning_rate(from_starter=bool(start))
        train(version.student, start, examples, settings, *end, rate=rate)
        reader = ModelReader(load_model(student, out, out / "cache"), prompts.student)
        return student_answers(search, reader, gate_of(version), questions)

    soft, hard = [], []
    for seed in range(args.seeds):
        for alpha, runs in ((Settings.alpha, soft), (1.0, hard)):
            out = args.out / f"alpha-{alpha:g}-seed-{seed}"
            settings = Settings(alpha=alpha, seed=seed, epochs=args.epochs)
            runs.append(kept(out / "answers.json", partial(answers, out, settings)))
    gains = [
        [
            best_f1(ours["answer"], q["answers"]) - best_f1(theirs["answer"], q["answers"])
            for q, ours, theirs in zip(questions, *both, strict=True)
            if q["answers"]
        ]
        for both in zip(soft, hard, strict=True)
    ]
    has_soft = [any(token) for row in examples["top_probs"] for token in row]
    report = {
        "examples": len(examples),
        "answer_tokens_with_soft_targets": round(100 * sum(has_soft) / len(has_soft), 1),
        **{
            f"{name}_{figure}": [answer_figures(questions, found)[figure] for found in runs]
            for name, runs in (("soft", soft), ("hard", hard))
            for figure in ("f1", "auroc")
        },
        "soft_less_hard": difference(gains),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
