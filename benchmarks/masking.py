"""Lists what masking finds in some documents, so that false hits can be counted by reading.

    python benchmarks/masking.py DOCS... [--level names] [--sample 40]

With --passed-over it lists what looks like an address or a long number and was left: the misses.
"""

import argparse
import random
import re
import time
from collections import Counter
from pathlib import Path

from kb_distill.documents.files import read_document
from kb_distill.documents.folders import find_documents
from kb_distill.privacy.masking import LEVELS, Masker

SUSPECT = re.compile(r"[\w.+\\-]{1,64}@[\w.\\-]+|\d(?:[ ().\\-]{0,2}\d){6,}|[A-Za-z0-9+/]{32,}")
CONTEXT = 30


def show(kind: str, text: str, start: int, end: int) -> None:
    before, after = text[max(0, start - CONTEXT) : start], text[end : end + CONTEXT]
    print(f"{kind:<7}", " ".join(f"{before}«{text[start:end]}»{after}".split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", nargs="+", type=Path)
    parser.add_argument("--level", choices=LEVELS, default="data")
    parser.add_argument("--sample", type=int, help="use a seeded sample of this many chunks")
    parser.add_argument("--passed-over", action="store_true")
    options = parser.parse_args()

    files = find_documents(options.documents).files
    chunks = [chunk for file in files for chunk in read_document(file).chunks]
    if options.sample:
        chunks = random.Random(0).sample(chunks, min(options.sample, len(chunks)))
    texts = [chunk.text for chunk in chunks]
    masker = Masker("benchmark", options.level)
    masker.mask("Loads the models, which is not timed.")
    began = time.process_time()
    found = [masker.replacements(c.text, above=f"{c.section or ''}\n") for c in chunks]
    seconds = time.process_time() - began

    counts: Counter[str] = Counter()
    for text, replacements in zip(texts, found, strict=True):
        spans = [(r.start, r.start + len(r.original)) for r in replacements]
        for replacement, span in zip(replacements, spans, strict=True):
            counts[replacement.kind] += 1
            show(replacement.kind, text, *span)
        for match in SUSPECT.finditer(text):
            if not any(start < match.end() and match.start() < end for start, end in spans):
                counts["passed over"] += 1
                if options.passed_over:
                    show("left", text, *match.span())
    print(f"{len(files)} files, {len(texts):,} chunks, {sum(map(len, texts)):,} characters")
    print(f"{seconds:.2f} s of CPU:", ", ".join(f"{n} {kind}" for kind, n in counts.most_common()))


if __name__ == "__main__":
    main()
