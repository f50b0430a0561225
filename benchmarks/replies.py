"""`kb-distill eval` on the half of a question file that nothing was tuned on.

    python benchmarks/replies.py KB QUESTIONS.jsonl --out runs/book [--plain DIR] [--routes written]

That half is the second, fourth, sixth... question; `--all` takes both. With `--plain`, Ollama also
writes from the top three passages, unchecked, as plain retrieval does. DIR holds the teacher as a
GGUF file, which `engines/convert.py` makes. Results stay in --out, and are reused.
"""

import argparse
import json
import re
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from engines_on_loopback import MODEL, ollama
from figures import Records, kept, percent
from quality import read_lines, sampled

from kb_distill import KnowledgeBase
from kb_distill.core.statistics import difference
from kb_distill.evaluation.evaluating import evaluate
from kb_distill.models.server import Server
from kb_distill.text.prompting import Message
from kb_distill.text.squad import points_made

PLAIN = (
    "Answer the question using only the context. Be brief. If the context does not hold the "
    "answer, say that you don't know."
)
PLAIN_TOKENS = 200
# SmolLM3's and Qwen3's, with thinking turned off.
TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\n<think>\n\n</think>\n"
)
FIGURES = ("f1", "reply_f1", "holds_answer", "wrong_phrases", "points", "words", "forms")
# A word with a digit or an inner symbol, a flag, or a capital that does not open a sentence.
LITERAL = re.compile(r"[\w./-]*(?:\d|\w[._/]\w)[\w./-]*|(?<!\S)--?\w[\w-]*|(?<=[a-z,] )[A-Z]\w+")


def strays(reply: str, passages: list[str]) -> list[str]:
    """Names, numbers and code that no passage has. By substring, apart from the product's check."""
    text = " ".join(passages).lower()
    unnumbered = re.sub(r"(?m)^\s*\d+[.)] ", "", reply)
    return [word for word in LITERAL.findall(unnumbered) if word.lower().strip("./-") not in text]


def plain_replies(kb: KnowledgeBase, questions: Records, gguf: Path) -> Records:
    replies = []
    recipe = f'FROM ./{next(gguf.glob("*.gguf")).name}\nTEMPLATE """{TEMPLATE}"""\n'
    (gguf / "Modelfile").write_text(f'{recipe}PARAMETER stop "<|im_end|>"\n', encoding="utf-8")
    with ollama(gguf, torch.get_num_threads()) as address:
        server = Server(f"{address}/v1", MODEL)
        server.complete([Message("system", PLAIN), Message("user", "Hello")], 1)
        for line in questions:
            started = time.perf_counter()
            passages = [f"{hit.section}\n{hit.text}" for hit in kb.search(line["question"], 3)]
            request = "Context:\n" + "\n\n".join(passages) + f"\n\nQuestion: {line['question']}"
            messages = [Message("system", PLAIN), Message("user", request)]
            reply = server.complete(messages, PLAIN_TOKENS, temperature=0).text
            seconds = time.perf_counter() - started
            replies.append(line | {"reply": reply, "seconds": seconds, "passages": passages})
    return replies


def plain_figures(replies: Records) -> dict[str, Any]:
    made = [found for r in replies for found in points_made(r["reply"], r.get("points", []))]
    return {
        "points": percent(made),
        "words": round(fmean(len(r["reply"].split()) for r in replies), 1),
        "median_seconds": round(median(r["seconds"] for r in replies), 2),
        "mean_seconds": round(fmean(r["seconds"] for r in replies), 2),
        "with_strays": [found for r in replies if (found := strays(r["reply"], r["passages"]))],
    }


def route_figures(kb: KnowledgeBase, result: dict[str, Any], route: str) -> dict[str, Any]:
    chunks = [(chunk.text, " ".join(chunk.headings)) for chunk in kb.chunks()]

    def cited(quotes: list[str]) -> list[str]:
        return [f"{headings} {text}" for text, headings in chunks if any(q in text for q in quotes)]

    attempts = [record["attempts"].get(route) for record in result["records"]]
    written = [attempt for attempt in attempts if attempt and attempt["form"] == "written"]
    return {key: result["routes"][route][key] for key in (*FIGURES, "median_seconds")} | {
        "mean_seconds": round(fmean(attempt["seconds"] for attempt in attempts if attempt), 2),
        "with_strays": [
            found for a in written if (found := strays(a["reply"], cited(a["quotes"])))
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kb", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--all", action="store_true", help="both halves")
    parser.add_argument("--sample", type=int, help="score this many questions, drawn with seed 0")
    parser.add_argument("--routes", nargs="+", default=["auto"])
    parser.add_argument("--plain", type=Path, metavar="DIR", help="plain retrieval too")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    kb, file = KnowledgeBase(args.kb), args.out / "sample.jsonl"
    lines = read_lines(args.questions)
    questions = sampled(lines if args.all else lines[1::2], args.sample)
    file.write_text("\n".join(map(json.dumps, questions)), encoding="utf-8")

    result = kept(args.out / "eval.json", lambda: evaluate(kb, file, routes=args.routes, checks=0))
    report = {route: route_figures(kb, result, route) for route in result["routes"]}
    report |= {key: result[key] for key in ("cascade", "differences")}
    if {"student", "starter"} <= report.keys():
        both = [record["attempts"] for record in result["records"] if record["answers"]]
        gains = [made["student"]["reply_f1"] - made["starter"]["reply_f1"] for made in both]
        report["differences"]["student - starter, of the reply"] = difference([gains])
    if args.plain:
        replies = kept(args.out / "plain.json", lambda: plain_replies(kb, questions, args.plain))
        report["plain"] = plain_figures(replies)
    print(json.dumps(report, ensure_ascii=False))


if __name__ == "__main__":
    main()
