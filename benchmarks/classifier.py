"""`kb-distill classify` beside its baselines, on a set with `text` and `category` columns.

    python benchmarks/classifier.py TRAIN.csv TEST.csv --shots 8 --out runs/intents

TRAIN's labels are hidden, apart from `--shots` of each, drawn with seed 0. TEST is only scored.
A classifier that is already in --out is reused. `--setfit` needs `pip install setfit`.
"""

import argparse
import csv
import json
import random
import time
from pathlib import Path

import torch
from figures import percent
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from kb_distill import Classifier
from kb_distill.classifying.inputs import Label

BASE = "sentence-transformers/all-MiniLM-L6-v2"
Rows = list[tuple[str, str]]


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def write(path: Path, rows: list[dict[str, str]]) -> Path:
    path.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    return path


def report(name: str, labels: list[str | None], test: Rows, seconds: float, **more: object) -> None:
    right = percent([label == gold for label, (_, gold) in zip(labels, test, strict=True)])
    pace = round(len(test) / seconds, 2)
    print(json.dumps({"what": name, "right": right, "texts_a_second": pace, **more}), flush=True)


def plain(names: list[str], examples: Rows, test: Rows) -> None:
    """The nearest name, or logistic regression on the examples."""
    model = SentenceTransformer(BASE, device="cpu")
    started = time.monotonic()
    vectors = model.encode([text for text, _ in test])
    seconds = time.monotonic() - started
    if examples:
        texts, labels = zip(*examples, strict=True)
        found = LogisticRegression(C=100, max_iter=500).fit(model.encode(list(texts)), labels)
        report("logistic regression", found.predict(vectors).tolist(), test, seconds)
    else:
        nearest = (vectors @ model.encode([Label(name).in_words for name in names]).T).argmax(1)
        report("nearest name", [names[index] for index in nearest], test, seconds)


def setfit(examples: Rows, test: Rows, out: Path) -> None:
    """With 10 pairings of each example."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    torch.set_float32_matmul_precision("medium")  # bfloat16 products, where those are faster
    model = SetFitModel.from_pretrained(BASE)
    options = TrainingArguments(str(out), num_iterations=10, save_strategy="no", report_to="none")
    data = Dataset.from_list([{"text": text, "label": label} for text, label in examples])
    Trainer(model, options, train_dataset=data).train()
    started = time.monotonic()
    labels = list(model.predict([text for text, _ in test]))
    report("SetFit", labels, test, time.monotonic() - started)


def ours(classifier: Classifier, test: Rows, sample: Rows) -> None:
    classifier.predict("Loads the teacher.", "teacher")
    for route, rows in (
        ("student", test),
        ("auto", test),
        ("student", sample),
        ("teacher", sample),
    ):
        started = time.monotonic()
        found = list(classifier.predict_all((text for text, _ in rows), route))
        seconds, labels = time.monotonic() - started, [one.label for one in found]
        escalated = sum(one.escalated for one in found)
        report(route, labels, rows, seconds, none=labels.count(None), escalated=escalated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--shots", type=int, default=0, help="examples of each label")
    parser.add_argument("--budget", default="20m")
    parser.add_argument("--sample", type=int, default=100, help="test texts for the teacher")
    parser.add_argument("--setfit", action="store_true", help="run SetFit, and nothing else")
    args = parser.parse_args()
    train, test, rng = read(args.train), read(args.test), random.Random(0)
    names = sorted({label for _, label in train})
    own = ([row for row in train if row[1] == name] for name in names)
    examples = [row for rows in own for row in rng.sample(rows, args.shots)]
    args.out.mkdir(parents=True, exist_ok=True)
    if args.setfit:
        setfit(examples, test, args.out / "setfit")
        return
    if not ((folder := args.out / "classifier") / "classifier.json").exists():
        (labels := args.out / "labels.txt").write_text("\n".join(names), encoding="utf-8")
        texts = write(args.out / "texts.jsonl", [{"text": text} for text, _ in train])
        given = write(args.out / "examples.jsonl", [{"text": t, "label": n} for t, n in examples])
        Classifier.train(texts, labels, folder, examples=examples and given, budget=args.budget)
    plain(names, examples, test)
    ours(Classifier(folder), test, random.Random(0).sample(test, args.sample))


if __name__ == "__main__":
    main()
