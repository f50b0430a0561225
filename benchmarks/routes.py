"""`kb-distill eval` on a sample of questions, beside an extractive model on the same passages.

    python benchmarks/routes.py KB QUESTIONS.jsonl --sample 200 --out runs/book

The evaluation and the extractive model's answers stay in --out, and are reused.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from extractive import extractive_answers
from figures import Records, half_interval, percent
from quality import read_lines, sampled

from kb_distill import KnowledgeBase
from kb_distill.evaluation.evaluating import evaluate
from kb_distill.text.squad import best_f1

GROUPS: dict[str, Callable[[dict[str, Any]], bool]] = {
    "all": lambda record: True,
    "labelled": lambda record: record["labelled"],
    "not labelled": lambda record: not record["labelled"],
    "not yes or no": lambda record: record["kind"] != "yesno",
}
COMPARED = (("student", "teacher"), ("auto", "teacher"), ("student", "extractive"))


def kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        path.write_text(json.dumps(make()), encoding="utf-8")
    return json.loads(path.read_text(encoding="utf-8"))


def table(records: Records) -> dict[str, Any]:
    """F1 by route, and paired differences, each with half the width of its 95% interval."""
    scores = {
        route: [r["attempts"][route]["f1"] for r in records] for route in records[0]["attempts"]
    }
    for one, other in COMPARED:
        if one in scores and other in scores:
            both = zip(scores[one], scores[other], strict=True)
            scores[f"{one} - {other}"] = [ours - theirs for ours, theirs in both]
    figures = {name: f"{percent(row)} ± {half_interval(row)}" for name, row in scores.items()}
    return {"questions": len(records), **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int, help="score this many questions, drawn with seed 0")
    parser.add_argument("--routes", nargs="+", default=["student", "teacher", "auto"])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    kb, file = KnowledgeBase(args.kb), args.out / "sample.jsonl"
    lines = map(json.dumps, sampled(read_lines(args.questions), args.sample))
    file.write_text("\n".join(lines), encoding="utf-8")

    result = kept(args.out / "eval.json", lambda: evaluate(kb, file, routes=args.routes, checks=0))
    records = [record for record in result["records"] if record["answers"]]
    asked = [record["question"] for record in records]
    spans = kept(
        args.out / "extractive.json", lambda: extractive_answers(kb.load().retriever, asked)
    )
    for record, span in zip(records, spans, strict=True):
        record["attempts"]["extractive"] = {"f1": best_f1(span, record["answers"])}

    groups = {name: list(filter(belongs, records)) for name, belongs in GROUPS.items()}
    report = {
        "f1": {name: table(members) for name, members in groups.items() if len(members) > 1},
        "auroc": {route: figures["auroc"] for route, figures in result["routes"].items()},
        **{key: result[key] for key in ("search", "cascade", "trained_on")},
    }
    print(json.dumps(report, indent=2, ensure_ascii=False))


if __name__ == "__main__":
    main()
