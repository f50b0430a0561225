"""The active student against a twin that learnt from the same pairs without soft targets.

    python benchmarks/hard_labels.py KB QUESTIONS.jsonl --sample 200 --out runs/hard

The student must come from one ingest with the default seed. The twin takes the same steps on the
same examples. Each further seed trains both again. Answers stay in --out, and are reused.
"""

import argparse
import json
import math
from functools import cache
from pathlib import Path

from figures import Records, answer_figures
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
from kb_distill.training.targets import Targets
from kb_distill.training.trainer import learning_rate, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sample", type=int, help="score this many questions, drawn with seed 0")
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    questions = [q for q in sampled(read_lines(args.questions), args.sample) if q["answers"]]

    store, retriever = Store(args.kb), KnowledgeBase(args.kb).load().retriever
    name, version = versions.active_version(store)
    own, student = versions.version_folder(args.kb, name), version.student.folder()
    alpha, temperature, losses = (version.training[k] for k in ("alpha", "temperature", "losses"))
    corpus, prompts = MaskedCorpus(store), Prompts(own / "prompts")
    targets = Targets(ChatTokenizer(student), version.teacher, temperature)
    pairs = corpus.pairs(soft_targets=True)
    examples = reading_examples(pairs, corpus.chunk, retriever, prompts, targets)

    search = cache(retriever.search)

    def answers(weight: float, seed: int) -> Records:
        (out := args.out / f"alpha-{weight:g}-seed-{seed}").mkdir(parents=True, exist_ok=True)
        if not (saved := out / f"answers-{len(questions)}.json").exists():
            adapter = own if (weight, seed) == (alpha, 0) else out
            if adapter == out:
                settings = Settings(alpha=weight, temperature=temperature, seed=seed)
                end = math.inf, out / "checkpoint.pt", out
                start = versions.starter_folder(store)
                rate = learning_rate(from_starter=bool(start))
                train(version.student, start, examples, settings, *end, 1, len(losses), rate=rate)
            reader = ModelReader(load_model(student, adapter, out / "cache"), prompts.student)
            found = student_answers(search, reader, gate_of(version), questions)
            saved.write_text(json.dumps(found), encoding="utf-8")
        return json.loads(saved.read_text(encoding="utf-8"))

    soft, hard = ([answers(a, seed) for seed in range(args.seeds)] for a in (alpha, 1.0))
    gains = [
        [
            best_f1(ours["answer"], q["answers"]) - best_f1(theirs["answer"], q["answers"])
            for q, ours, theirs in zip(questions, *both, strict=True)
        ]
        for both in zip(soft, hard, strict=True)
    ]
    has_soft = [any(token) for pair in pairs for token in targets.of(pair)["top_probs"]]
    report = {
        "pairs": len(pairs),
        "steps": len(losses),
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
