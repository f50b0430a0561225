"""Measures `ingest --index-only` and `search` on a book, and on several times that book.

    python benchmarks/scale.py BOOK.pdf --times 10

Equal chunks are embedded once, so plain copies of the PDF would cost nothing to index. The two
steps are therefore measured apart: reading, on the PDF's pages repeated; indexing and search, on
its text as Markdown, with a volume number in each copy's headings. Options that this script does
not know go to `kb-distill ingest`.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import pypdfium2
from measuring import kb_distill, measure

from kb_distill import KnowledgeBase
from kb_distill.core.chunk import Chunk
from kb_distill.documents.files import read_document

_READ = """
import pathlib, sys
from kb_distill.documents.files import read_document
read_document(pathlib.Path(sys.argv[1]))
"""


def figures(
    book: Path, chunks: list[Chunk], times: int, folder: Path, options: list[str]
) -> dict[str, float]:
    docs, kb, output = folder / "docs", folder / "kb", folder / "output"
    docs.mkdir(parents=True)
    source, repeated = pypdfium2.PdfDocument(book), pypdfium2.PdfDocument.new()
    for volume in range(times):
        repeated.import_pages(source)
        text = "".join(f"# {c.section} (volume {volume})\n\n{c.text}\n\n" for c in chunks)
        (docs / f"{volume}.md").write_text(text, encoding="utf-8")
    repeated.save(folder / "book.pdf")
    reading = measure([sys.executable, "-c", _READ, str(folder / "book.pdf")], output)
    indexing = measure(kb_distill(kb, "ingest", docs, "--index-only", *options), output)
    queries = [" ".join(c.text.split()[:8]) for c in random.Random(0).sample(chunks, 30)]
    cold = measure(kb_distill(kb, "search", "How do I install it?"), output)
    return {
        "chunks": KnowledgeBase(kb).status().chunks,
        "reading_seconds": reading.seconds,
        "reading_gb": reading.peak_gb,
        "indexing_seconds": indexing.seconds,
        "indexing_gb": indexing.peak_gb,
        "cold_search_seconds": cold.seconds,
        "search_gb": cold.peak_gb,
        "warm_search_seconds": warm_search(KnowledgeBase(kb), queries),
    }


def warm_search(kb: KnowledgeBase, queries: list[str]) -> float:
    kb.load()
    times = []
    for query in queries:
        started = time.monotonic()
        kb.search(query)
        times.append(time.monotonic() - started)
    return round(median(times), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("book", type=Path)
    parser.add_argument("--times", type=int, default=10)
    args, options = parser.parse_known_args()
    chunks = read_document(args.book).chunks
    with tempfile.TemporaryDirectory() as folder:
        once, many = (
            figures(args.book, chunks, times, Path(folder, name), options)
            for name, times in {"once": 1, "many": args.times}.items()
        )
    rows = {name: [once[name], many[name], round(many[name] / once[name], 2)] for name in once}
    print(json.dumps({"columns": ["once", f"{args.times} times", "ratio"], **rows}, indent=2))


if __name__ == "__main__":
    main()
