"""How well the readers agree on one book, and what becomes of each file in a folder.

python benchmarks/formats.py --same book.pdf book.epub book.txt
python benchmarks/formats.py --folder samples/ --password openpassword
"""

import argparse
import re
import time
from collections import Counter
from itertools import combinations, groupby
from pathlib import Path

from kb_distill.core.errors import KBError
from kb_distill.documents.files import read_document
from kb_distill.documents.folders import find_documents


def body_words(path: Path) -> Counter[str]:
    """The words of the chunks, and of each section's own heading."""
    texts = []
    for section, chunks in groupby(read_document(path).chunks, lambda chunk: chunk.section or ""):
        texts += [section.rpartition(" > ")[2], *(chunk.text for chunk in chunks)]
    return Counter(re.findall(r"\w+", " ".join(texts).casefold()))


def print_overlaps(paths: list[Path]) -> None:
    """Overlap is the words in common, repeats counted, as a share of the longer reading."""
    words = {path: body_words(path) for path in paths}
    for a, b in combinations(paths, 2):
        overlap = (words[a] & words[b]).total() / max(words[a].total(), words[b].total())
        print(f"{a.name} and {b.name}: {overlap:.1%}")


def print_outcomes(folder: Path, password: str | None) -> None:
    for path in find_documents([folder]).files:
        started = time.process_time()
        try:
            document = read_document(path, password=password)
            size = sum(len(chunk.text) for chunk in document.chunks)
            outcome = f"{len(document.chunks):,} chunks, {size:,} characters"
            outcome = " ".join([outcome + ".", *document.warnings])
        except KBError as error:
            outcome = f"refused: {error}"
        seconds = time.process_time() - started
        print(f"{path.name} ({seconds:.1f} CPU s): {outcome.replace(str(path), 'it')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--same", nargs="+", type=Path, help="one book in several formats")
    parser.add_argument("--folder", type=Path, help="a folder of documents")
    parser.add_argument("--password", help="for the folder's PDFs")
    options = parser.parse_args()
    if not (options.same or options.folder):
        parser.error("give --same or --folder")
    if options.same:
        print_overlaps(options.same)
    if options.folder:
        print_outcomes(options.folder, options.password)


if __name__ == "__main__":
    main()
