"""Reads those of the given files that a knowledge base does not hold yet, or holds out of date."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kb_distill.documents.chunk import Chunk
from kb_distill.documents.files import Found, read_bytes, read_document
from kb_distill.errors import KBError
from kb_distill.progress import say, stage


@dataclass(frozen=True)
class Change:
    path: str  # absolute, with forward slashes
    sha256: str
    chunks: list[Chunk] = field(default_factory=list)
    moved_from: str | None = None  # set instead of `chunks` for a known file in a new place


def read_changes(
    found: Found, known: Mapping[str, str], kb: Path
) -> tuple[list[Change], list[str]]:
    """The changes, and a message for each file that could not be read.

    `known` has the SHA-256 of each stored document by its path. One bad file does not stop the
    others; if every file is bad, that is an error.
    """
    if skipped := [path for path in found.skipped if not path.is_relative_to(kb.resolve())]:
        more = f" and {len(skipped) - 3} more" if len(skipped) > 3 else ""
        say(f"Skipped, not PDF, Markdown or text: {', '.join(p.name for p in skipped[:3])}{more}.")
    gone = {sha256: path for path, sha256 in known.items() if not Path(path).exists()}
    changes, failures = [], []
    with stage("Reading") as bar:
        for count, file in enumerate(found.files, 1):
            path = file.as_posix()
            try:
                sha256 = hashlib.sha256(read_bytes(file)).hexdigest()
                if path not in known and sha256 in gone:
                    changes.append(Change(path, sha256, moved_from=gone.pop(sha256)))
                elif known.get(path) != sha256:
                    changes.append(Change(path, sha256, _read(file)))
            except KBError as error:
                failures.append(str(error))
            bar.advance(count / len(found.files), f"{count} of {len(found.files)} files")
    if len(failures) == len(found.files):
        raise KBError("\n".join(failures))
    for failure in failures:
        say(f"Left out: {failure}")
    return changes, failures


def _read(file: Path) -> list[Chunk]:
    document = read_document(file)
    if document.textless_pages:
        pages = ", ".join(map(str, document.textless_pages))
        say(f"{file.name} has no text on page {pages}. If these are scans, run OCR on it first.")
    return document.chunks
