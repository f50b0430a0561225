"""Ingests a corpus as a user would, then scores every route on questions that it never saw.

    python benchmarks/quality.py BOOK QUESTIONS.jsonl --budget 30m --out runs/book

Options that this script does not know go to `kb-distill ingest`. Each step leaves its output in
--out and is skipped when that is there, so delete a file to measure its step again.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

from figures import answer_figures, change, citation_figures, search_figures
from measuring import kb_distill, measure

ROUTES = ("student", "base", "teacher", "auto")


def run(out: Path, name: str, *arguments: str) -> list[dict[str, Any]]:
    """One kb-distill command's JSON lines. Its time and peak memory go to NAME.cost.json."""
    result = out / f"{name}.jsonl"
    if not result.exists():
        partial = result.with_suffix(".partial")
        cost = measure(kb_distill(out / "kb", *arguments), partial)
        (out / f"{name}.cost.json").write_text(json.dumps(vars(cost)), encoding="utf-8")
        partial.replace(result)
    return read_lines(result)


def read_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def sampled(questions: list[dict[str, Any]], count: int | None) -> list[dict[str, Any]]:
    drawn = random.Random(0).sample(
        range(len(questions)), min(count or len(questions), len(questions))
    )
    return [questions[index] for index in sorted(drawn)]


def write_questions(path: Path, questions: list[dict[str, Any]]) -> str:
    """Only the questions: the gold answers never reach the product."""
    lines = [json.dumps({"question": question["question"]}) for question in questions]
    path.write_text("\n".join(lines), encoding="utf-8")
    return str(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int, help="score this many questions, drawn with seed 0")
    parser.add_argument("--routes", nargs="*", choices=ROUTES, default=ROUTES)
    parser.add_argument("--unquantised", action="store_true", help="also the student in float32")
    args, for_ingest = parser.parse_known_args()
    out = args.out
    out.mkdir(parents=True, exist_ok=True)

    questions = sampled(read_lines(args.questions), args.sample)
    answerable = [question for question in questions if question["answers"]]
    all_file = write_questions(out / "questions.jsonl", questions)
    answerable_file = write_questions(out / "answerable.jsonl", answerable)

    report = {"ingest": run(out, "ingest", "ingest", str(args.corpus), *for_ingest)[0]}
    hits = run(out, "search", "search", "-k", "3", "--file", answerable_file)
    report["search"] = search_figures(answerable, hits)
    for route in args.routes:
        # A forced route never declines, so an unanswerable question tells nothing about it.
        asked, file = (questions, all_file) if route == "auto" else (answerable, answerable_file)
        answers = run(out, route, "ask", "--route", route, "--file", file)
        report[route] = answer_figures(asked, answers)
        report[route] |= citation_figures(asked, answers, args.corpus)
    for name in report:
        report[name] |= read_lines(out / f"{name}.cost.json")[0]
    if args.unquantised:
        from unquantised import unquantised_answers

        fast = run(out, "student", "ask", "--route", "student", "--file", answerable_file)
        slow = unquantised_answers(out / "kb", answerable, "student")
        report["student_less_unquantised"] = change(answerable, slow, fast)
    (out / "report.json").write_text(json.dumps(report, indent=2), encoding="utf-8")
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
