"""Each model's best phrase for every question, beside an extractive model's on the same passages.

    python benchmarks/readers.py KB QUESTIONS.jsonl --out runs/book [--roles starter teacher]

Here no question gets an extract, so this compares reading alone. It takes the second, fourth,
sixth... question, on which nothing was tuned. Answers stay in --out, and are reused.
"""

import argparse
import json
from functools import cache, partial
from itertools import combinations
from pathlib import Path

from extractive import extractive_answers
from figures import Records, answer_figures, kept
from quality import read_lines, sampled
from student_alone import student_answers

from kb_distill import KnowledgeBase
from kb_distill.answering.answerer import gate_of
from kb_distill.core.statistics import auroc, difference, rate
from kb_distill.store import versions
from kb_distill.text.squad import best_f1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int, help="score this many questions, drawn with seed 0")
    parser.add_argument("--roles", nargs="+", default=["starter", "teacher", "extractive"])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    kb, questions = KnowledgeBase(args.kb), sampled(read_lines(args.questions)[1::2], args.sample)
    answerer = kb.load()
    search = cache(answerer.retriever.search)

    def answers(role: str) -> Records:
        if role == "extractive":
            spans = extractive_answers(search, [line["question"] for line in questions])
            return [{"answer": span} for span in spans]
        with kb.store() as store:
            version = versions.find_version(store, role if role == "starter" else None)
        reader = answerer.reader(role, version)
        return student_answers(search, reader, gate_of(version[1]), questions)

    scores, report = {}, {}
    for role in args.roles:
        found = kept(args.out / f"{role}.json", partial(answers, role))
        both = list(zip(questions, found, strict=True))
        scores[role] = [best_f1(a["answer"], q["answers"]) for q, a in both if q["answers"]]
        report[role] = {"f1": rate(scores[role])}
        if role != "extractive":
            report[role]["knows_when_right"] = answer_figures(questions, found)["auroc"]
            report[role]["knows_unanswerable"] = auroc(
                [a["silent"] for a in found], [not q["answers"] for q in questions]
            )
    for one, other in combinations(scores, 2):
        gains = [new - old for old, new in zip(scores[one], scores[other], strict=True)]
        report[f"{other} - {one}"] = difference([gains])
    print(json.dumps(report))


if __name__ == "__main__":
    main()
