"""Scores an exported student in llama.cpp and in Ollama, against the same student unquantised.

    kb-distill search --file QUESTIONS.jsonl --json > search.jsonl
    python benchmarks/exported.py kb/versions/v1 QUESTIONS.jsonl search.jsonl --out runs/exported

All read each answerable question's top passage, sent as one user message, so the system prompt,
the template and the stop token are the export's own. `llama-server` and `ollama` must be on PATH.
Exports and replies stay in --out, and are reused: delete one to make it again.
"""

import argparse
import json
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.request import Request

import psutil
import torch
from engines_on_loopback import MODEL, OPEN, llama_server, ollama
from figures import Records, half_interval, percent
from quality import read_lines
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from kb_distill.core.chunk import Chunk
from kb_distill.export.gguf import export_gguf
from kb_distill.export.hf import export_hf
from kb_distill.export.student import MAX_ANSWER_TOKENS, Student
from kb_distill.store import Store
from kb_distill.store.versions import read_version
from kb_distill.text.language import language_of
from kb_distill.text.prompting import NO_ANSWER, Prompts
from kb_distill.text.squad import best_f1

Ask = Callable[[Records], tuple[str, bool, int]]  # to the answer, whether it stopped, prompt tokens


@contextmanager
def in_transformers(folder: Path, threads: int) -> Iterator[Ask]:
    torch.set_num_threads(threads)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    network = AutoModelForCausalLM.from_pretrained(folder)
    cache, cached = DynamicCache(), []

    def ask(messages: Records) -> tuple[str, bool, int]:
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        shared = os.path.commonprefix([cached, ids[:-1]])  # noqa: RUF071 (no paths)
        if stale := cache.get_seq_length() - len(shared):
            cache.crop(-stale)
        cached[:] = ids
        prompt = torch.tensor([ids])
        output = network.generate(
            prompt, attention_mask=torch.ones_like(prompt), past_key_values=cache
        )
        reply = output[0, len(ids) :].tolist()
        stopped = reply[-1] in network.generation_config.eos_token_id
        return tokenizer.decode(reply, skip_special_tokens=True), stopped, len(ids)

    yield ask


@contextmanager
def served(start: Callable[..., Any], folder: Path, threads: int) -> Iterator[Ask]:
    def ask(messages: Records) -> tuple[str, bool, int]:
        body = {"model": MODEL, "messages": messages, "max_tokens": MAX_ANSWER_TOKENS}
        with OPEN(Request(f"{url}/v1/chat/completions", json.dumps(body).encode())) as response:
            reply = json.load(response)
        (choice,) = reply["choices"]
        stopped = choice["finish_reason"] == "stop"
        return choice["message"]["content"], stopped, reply["usage"]["prompt_tokens"]

    with start(folder, threads) as url:
        yield ask


def answer_all(ask: Ask, prompts: list[str]) -> Records:
    replies = []
    for prompt in prompts:
        started = time.monotonic()
        answer, stopped, tokens = ask([{"role": "user", "content": prompt}])
        reply = {"answer": answer.strip(), "stopped": stopped, "prompt_tokens": tokens}
        replies.append(reply | {"seconds": time.monotonic() - started})
    return replies


def figures(replies: Records, reference: Records, golds: list[list[str]]) -> dict[str, Any]:
    def declined(reply: dict[str, Any]) -> bool:
        return reply["answer"].startswith(NO_ANSWER[0])

    def scores(some: Records) -> list[float]:
        both = zip(some, golds, strict=True)
        return [0.0 if declined(r) else best_f1(r["answer"], gold) for r, gold in both]

    changes = [a - b for a, b in zip(scores(replies), scores(reference), strict=True)]
    pairs = list(zip(replies, reference, strict=True))
    return {
        "questions": len(replies),
        "f1": percent(scores(replies)),
        "f1_change": percent(changes),
        "f1_change_95": half_interval(changes),
        "same_answer": percent(a["answer"] == b["answer"] for a, b in pairs),
        "same_prompt_length": percent(a["prompt_tokens"] == b["prompt_tokens"] for a, b in pairs),
        "stopped": percent(reply["stopped"] for reply in replies),
        "declined": percent(map(declined, replies)),
        "mean_seconds": round(fmean(reply["seconds"] for reply in replies), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("search", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--bits", type=int, nargs="+", choices=(8, 4), default=[8, 4])
    parser.add_argument("--sample", type=int, help="score this many questions, drawn with seed 0")
    parser.add_argument("--threads", type=int, default=psutil.cpu_count())
    args = parser.parse_args()

    answers = {q["question"]: q["answers"] for q in read_lines(args.questions)}
    found = [result for result in read_lines(args.search) if answers.get(result["query"])]
    found = random.Random(0).sample(found, args.sample) if args.sample else found
    found.sort(key=lambda result: result["hits"][0]["text"])  # so that caches are reused
    tops, student = (
        [result["hits"][0] for result in found],
        Prompts(args.version / "prompts").student,
    )
    prompts = [
        student(Chunk(top["text"], top["section"]), result["query"])[-1].content
        for top, result in zip(tops, found, strict=True)
    ]
    golds = [answers[result["query"]] for result in found]
    record = read_version(Store(args.version.parent.parent), args.version.name)
    exported = Student.of(args.version, record, language_of(prompts))

    runs = [("transformers", "hf", export_hf, in_transformers)]
    for bits in args.bits:
        export = partial(export_gguf, bits=bits)
        runs.append((f"llama.cpp-q{bits}", f"q{bits}", export, partial(served, llama_server)))
        runs.append((f"ollama-q{bits}", f"q{bits}", export, partial(served, ollama)))
    reference: Records = []
    for name, form, export, start in runs:
        saved = args.out / f"{name}-{len(prompts)}.json"
        if not saved.exists():
            if not (args.out / form).exists():
                export(exported, args.out / form, sorted({top["doc"] for top in tops}))
            with start(args.out / form, args.threads) as ask:
                saved.write_text(json.dumps(answer_all(ask, prompts)), encoding="utf-8")
        replies = json.loads(saved.read_text(encoding="utf-8"))
        reference = reference or replies
        print(json.dumps({"engine": name} | figures(replies, reference, golds)), flush=True)


if __name__ == "__main__":
    main()
