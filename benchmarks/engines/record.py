"""Records the teacher's prompts as token ids, so that `compare.py` gives every engine the same.

kb-distill chunks --json > chunks.jsonl
kb-distill pairs --json > pairs.jsonl
python benchmarks/engines/record.py chunks.jsonl pairs.jsonl workload.json
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

from kb_distill.core.chunk import Chunk
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.hub import ModelRef
from kb_distill.teaching.requests import choose_requests
from kb_distill.text.prompting import Prompts, draft_text

DRAFTS, QUESTIONS = 8, 5
MAX_TOKENS = {"drafting": 40, "answering": 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chunks", type=Path)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("workload", type=Path)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="for its tokenizer"
    )
    args = parser.parse_args()

    questions = defaultdict(list)
    for pair in map(json.loads, args.pairs.read_bytes().splitlines()):
        questions[pair["chunk"]].append(pair["question"])
    rows = map(json.loads, args.chunks.read_bytes().splitlines())
    full = [row for row in rows if len(questions[row["id"]]) >= QUESTIONS]
    rng = random.Random(0)
    rng.shuffle(full)

    tokenizer, prompts = ChatTokenizer(ModelRef(args.model).folder()), Prompts()
    chunks = []
    for row in full:
        chunk = Chunk(row["text"], row["section"])
        drafting = [
            tokenizer.prompt(
                prompts.ask(chunk.section, r.excerpt, r.kind, r.word, r.language),
                draft_text(r.opener),
            )
            for r in choose_requests(chunk, DRAFTS, rng)
        ]
        answering = [tokenizer.prompt(prompts.answer(chunk, q)) for q in questions[row["id"]]]
        chunks.append({"drafting": drafting, "answering": answering[:QUESTIONS]})
    workload = {"stop": tokenizer.stop, "max_tokens": MAX_TOKENS, "chunks": chunks}
    args.workload.write_text(json.dumps(workload), encoding="utf-8")
    print(f"Recorded the {len(chunks)} chunks that have at least {QUESTIONS} pairs.")


if __name__ == "__main__":
    main()
