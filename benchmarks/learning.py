"""Whether a student gets better with use.

    python benchmarks/learning.py KB QUESTIONS.jsonl --out runs/learning --budget 30m

A copy of the knowledge base is served half of the questions, without their answers, and ingested
again. The other half is scored before and after. Start from one whose chunks are all labelled, or
the new labels share the credit. Options that this script does not know go to `kb-distill ingest`.
"""

import argparse
import json
import random
import shutil
from pathlib import Path
from typing import Any

from figures import answer_figures, change
from load import serve
from quality import read_lines, run, write_questions

from kb_distill import KnowledgeBase
from kb_distill.monitoring.learning import KIND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a folder that does not exist yet")
    args, for_ingest = parser.parse_known_args()
    out = args.out
    out.mkdir(parents=True)
    kb = KnowledgeBase(shutil.copytree(args.kb, out / "kb"))
    questions = read_lines(args.questions)
    random.Random(0).shuffle(questions)
    asked, scored = questions[::2], questions[1::2]
    file = write_questions(out / "scored.jsonl", scored)

    def answers(when: str) -> dict[str, list[dict[str, Any]]]:
        routes = ("student", "auto")
        return {r: run(out, f"{when}-{r}", "ask", "--route", r, "--file", file) for r in routes}

    before, old = answers("before"), kb.status()
    with serve(kb.folder) as server:
        replies = [server.ask(question["question"]) for question in asked]
    run(out, "ingest", "ingest", *for_ingest)
    newest = kb.versions()[-1]
    kb.promote(newest.name)  # it is measured even if ingest found it no better
    after = answers("after")

    report = {
        "asked": len(asked),
        "answered_by_the_teacher": sum(reply["answered_by"] == "teacher" for reply in replies),
        "adopted": sum(pair.kind == KIND for pair in kb.pairs()),
        "chunks_newly_labelled": kb.status().labelled_chunks - old.labelled_chunks,
        "versions": [old.active_version, newest.name],
        "made_active_by_ingest": newest.active,
    }
    for route in before:
        report[route] = {
            "before": answer_figures(scored, before[route]),
            "after": answer_figures(scored, after[route]),
            "change": change(scored, before[route], after[route]),
        }
    (out / "report.json").write_text(json.dumps(report, indent=2), encoding="utf-8")
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
