"""The share of a documentation tree's words that reaches the chunks.

python benchmarks/trees.py Sphinx-5.3.0/doc asciidoctor-2.0.18/docs --worst 5

The words are counted in the source files, without the readers, and a file that is skipped or
refused counts as lost. Markup is told by the rough patterns below, so what they miss counts as
lost too.
"""

import argparse
import json
import re
import time
from collections import Counter
from pathlib import Path

from kb_distill.core.errors import KBError
from kb_distill.documents.files import Document, read_document
from kb_distill.documents.folders import find_documents

_ANYWHERE = r"\w+://[^\s\[\]<>)]+"
_MARKDOWN = (
    r"\A---\n(?s:.*?)\n---|<!--(?s:.*?)-->|</?[A-Za-z][^<>]*>|(?<=\])\([^()\s]*\)|\{#[\w-]+\}"
    r"|^ *\[[^\]]+\]:.*|^import .* from .*|^ *(?:```|:::).*|!\[[^\]]*\]"
)
_MARKUP = {
    ".md": _MARKDOWN,
    ".mdx": _MARKDOWN,
    ".ipynb": _MARKDOWN,
    ".rst": r"^ *\.\. (?:toctree|index|image)::.*(?:\n+ .*)*|^ *\.\. _.*|\.\. [\w:-]+::"
    r"|:[\w:-]+:(?=`)|(?<=\s)<[^<>]*>(?=`)|^ +:[\w-]+:(?!`)",
    ".adoc": r"^////\n(?s:.*?)\n////$"
    r"|^(?::!?[\w-]+!?:|//|\[.*\]$|(?:include|image|ifn?def|ifeval|endif)::).*"
    r"|\{[\w-]+\}[^\s\[]*|\b(?:xref|link|image):[^\s\[]*|<<[^,>]*|\[[.#][\w-]+\]",
    ".tex": r"\\begin\{tikzpicture\}(?s:.*?)\\end\{tikzpicture\}|(?<=listing)\}?\[.*?\]"
    r"|\\begin\{\w+\}\[.*?\]|(?<!\\)%.*|\\(?:begin|end|label|ref|cite|input|include\w*|usepackage)"
    r"(?:\[.*?\])?\{.*?\}|\\[A-Za-z]+",
    ".txt": _ANYWHERE,
}


def words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W\d_]{2,}", text.casefold()))


def without_markup(text: str, suffix: str) -> str:
    return re.sub(f"{_MARKUP[suffix]}|{_ANYWHERE}", " ", text, flags=re.MULTILINE)


def source_words(path: Path) -> Counter[str]:
    text = path.read_text("utf-8", "replace")
    if path.suffix == ".ipynb":
        text = "\n\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    return words(without_markup(text, path.suffix))


def chunk_words(document: Document) -> Counter[str]:
    """A heading counts once, however many chunks stand under it."""
    trails = {c.headings[: n + 1] for c in document.chunks for n in range(len(c.headings))}
    return words(" ".join([*(t[-1] for t in trails), *(c.text for c in document.chunks)]))


def measure(tree: Path, worst: int) -> None:
    started, found = time.monotonic(), find_documents([tree])
    files = [path for path in (*found.files, *found.skipped) if path.suffix in _MARKUP]
    total = chunks = 0
    lost, only_markup, warned, unread = {}, [], 0, 0
    for path in files:
        try:
            document = read_document(path)
        except KBError:
            document, unread = Document([]), unread + 1
        source = source_words(path)
        lost[path] = source - chunk_words(document)
        total, chunks = total + source.total(), chunks + len(document.chunks)
        warned += bool(document.warnings)
        only_markup += [
            (path, chunk.text)
            for chunk in document.chunks
            # A listing may well show markup.
            if not chunk.code and not re.search(r"[^\W_]", without_markup(chunk.text, path.suffix))
        ]
    share = 1 - sum(missing.total() for missing in lost.values()) / max(1, total)
    print(
        f"{tree}: {share:.1%} of {total:,} words in {len(files)} files ({unread} without chunks, "
        f"{warned} with warnings); {chunks:,} chunks, {len(only_markup)} only markup; "
        f"{time.monotonic() - started:.0f} s"
    )
    for path in sorted(lost, key=lambda path: -lost[path].total())[:worst]:
        print(f"  {path.name} lost {lost[path].total()}: {dict(lost[path].most_common(8))}")
    for path, text in only_markup[:worst]:
        print(f"  {path.name} has only markup in {text[:100]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="+", type=Path)
    parser.add_argument("--worst", type=int, default=0, help="list so many of the worst files")
    options = parser.parse_args()
    for tree in options.trees:
        measure(tree, options.worst)


if __name__ == "__main__":
    main()
