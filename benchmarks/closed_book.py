"""What the student knows with the book closed, beside the base student.

    kb-distill ingest corpora/handbook.pdf --kb KB --closed-book
    python benchmarks/closed_book.py KB corpora/handbook.questions.jsonl --out runs/closed-book

A question that the teacher happened to write too, word for word, is left out.
"""

import argparse
import json
from pathlib import Path

from figures import half_interval, percent
from quality import read_lines

from kb_distill import KnowledgeBase
from kb_distill.teaching.checks import question_key
from kb_distill.text.squad import best_f1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    kb = KnowledgeBase(args.kb)
    with kb.store() as store:
        wordings = [pair.question for pair in store.pairs()]
        wordings += [text for texts in store.rewordings().values() for text in texts]
    trained_on = set(map(question_key, wordings))
    answerable = [question for question in read_lines(args.questions) if question["answers"]]
    questions = [q for q in answerable if question_key(q["question"]) not in trained_on]

    report: dict[str, object] = {"scored": len(questions), "answerable": len(answerable)}
    for route in ("student", "base"):
        answers = [kb.ask(q["question"], route, closed_book=True).answer for q in questions]
        records = [
            q | {"answer": answer, "f1": best_f1(answer, q["answers"])}
            for q, answer in zip(questions, answers, strict=True)
        ]
        (args.out / f"{route}.json").write_text(json.dumps(records), encoding="utf-8")
        for name, left_out in ((route, None), (f"{route}, not yes or no", "yesno")):
            scores = [record["f1"] for record in records if record["kind"] != left_out]
            report[name] = f"{percent(scores)} ± {half_interval(scores)}"
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
