"""Whether a student gets better with use.

    python benchmarks/learning.py KB QUESTIONS.jsonl --out runs/learning --budget 30m

A copy of the knowledge base is served half of the questions, without their answers, and ingested
again. The other half is scored before and after. That ingest labels no further chunks, which would
share the credit, but it does train on the earlier pairs once more.
"""

import argparse
import json
import random
import shutil
from pathlib import Path
from unittest.mock import patch

from figures import Records, answer_figures, change
from load import serve
from quality import read_lines
from student_alone import student_answers

from kb_distill import KnowledgeBase
from kb_distill.answering.answerer import gate_of
from kb_distill.store.pairs import ASKED
from kb_distill.store.versions import active_version


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a folder that does not exist yet")
    parser.add_argument("--budget", default="30m")
    args = parser.parse_args()
    out = args.out
    out.mkdir(parents=True)
    kb = KnowledgeBase(shutil.copytree(args.kb, out / "kb"))
    questions = read_lines(args.questions)
    random.Random(0).shuffle(questions)
    asked, scored = questions[::2], [q for q in questions[1::2] if q["answers"]]

    def answers() -> Records:
        answerer = KnowledgeBase(kb.folder).load()
        with kb.store() as store:
            version = active_version(store)
        student = answerer.reader("student", version)
        return student_answers(answerer.retriever.search, student, gate_of(version[1]), scored)

    before, old = answers(), kb.status()
    with serve(kb.folder) as server:
        replies = [server.ask(question["question"]) for question in asked]
    with patch("kb_distill.store.Store.requests_due", return_value={}):
        kb.ingest(budget=args.budget, learn_from_use=True)
    newest = kb.versions()[-1]
    kb.promote(newest.name)  # it is measured even if ingest found it no better
    after = answers()

    report = {
        "asked": len(asked),
        "answered_by_the_teacher": sum(reply["answered_by"] == "teacher" for reply in replies),
        "adopted": sum(pair.kind == ASKED for pair in kb.pairs()),
        "versions": [old.active_version, newest.name],
        "made_active_by_ingest": newest.active,
        "before": answer_figures(scored, before),
        "after": answer_figures(scored, after),
        "change": change(scored, before, after),
    }
    (out / "report.json").write_text(json.dumps(report, indent=2), encoding="utf-8")
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
