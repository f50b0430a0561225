"""Finds the documents under some paths, and reads one into chunks."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import chardet

from kb_distill.documents.chunk import Chunk
from kb_distill.documents.chunking import cut_chunks
from kb_distill.documents.markdown import read_markdown
from kb_distill.documents.parts import Part
from kb_distill.documents.pdf import read_pdf
from kb_distill.documents.plain_text import read_plain_text
from kb_distill.errors import KBError

SUFFIXES = (".pdf", ".md", ".markdown", ".txt")
MAX_PDF_MB = 1000
MAX_TEXT_MB = 50

_SUPPORTED = f"{', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"


@dataclass(frozen=True)
class Found:
    files: list[Path]
    skipped: list[Path]  # inside the folders, but of no supported type
    failures: list[str] = field(default_factory=list)  # a message for each unreadable folder


@dataclass(frozen=True)
class Document:
    chunks: list[Chunk]
    warnings: list[str] = field(default_factory=list)  # what was lost, and the remedy
    complete: bool = True  # false when installing the OCR extra could read more


def find_documents(paths: Iterable[Path]) -> Found:
    """The supported files among `paths` and, hidden ones aside, anywhere inside its folders."""
    paths = list(paths)
    files, skipped = set(), set()
    for path in paths:
        try:
            if path.is_dir():
                for inside in _walk(path):
                    # Not a broken link or a pipe, and not a link that would lose its type.
                    if inside.is_file() and _is_supported(inside.resolve()):
                        files.add(inside.resolve())
                    else:
                        skipped.add(inside.parent.resolve() / inside.name)
            elif not path.exists():
                raise KBError(f"{path} does not exist. Check the path and its spelling.")
            else:
                _require_supported(path.resolve())
                files.add(path.resolve())
        except OSError as error:
            raise _unreadable(Path(error.filename or path), error) from error
    if not files:
        where = ", ".join(map(str, paths)) or "an empty list of paths"
        raise KBError(f"Found no documents in {where}. Give {_SUPPORTED} files, or their folder.")
    return Found(sorted(files), sorted(skipped))


def read_document(path: Path, chunk_chars: int = 1000, password: str | None = None) -> Document:
    """Reads one file into at least one chunk, or raises `KBError`."""
    _require_supported(path)
    suffix = path.suffix.lower()
    data = read_bytes(path)
    textless_pages: list[int] = []
    parts: list[Part]
    if not data:
        parts = []
    elif suffix == ".pdf":
        parts, textless_pages = read_pdf(data, path)
    elif suffix == ".txt":
        parts = read_plain_text(_decode(data, path))
    else:
        parts = read_markdown(_decode(data, path))
    chunks = cut_chunks(parts, chunk_chars)
    if not chunks:
        raise KBError(f"{path} is empty. Add its text, or leave the file out.")
    pages = ", ".join(map(str, textless_pages))
    return Document(chunks, [f"{path} has no text on page {pages}."] if pages else [], not pages)


def file_digest(path: Path) -> str:
    """The file's SHA-256, if it is within the limit for its type."""
    return hashlib.sha256(read_bytes(path)).hexdigest()


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        # Links to folders can form a loop.
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _is_supported(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _require_supported(path: Path) -> None:
    if not _is_supported(path):
        raise KBError(f"{path} is not of a supported type. Convert it to {_SUPPORTED}.")


def read_bytes(path: Path) -> bytes:
    """The file's content, if it is within the limit for its type."""
    max_mb = MAX_PDF_MB if path.suffix.lower() == ".pdf" else MAX_TEXT_MB
    try:
        if path.stat().st_size > max_mb * 1_000_000:
            raise KBError(f"{path} is past the limit of {max_mb} MB. Split it into smaller files.")
        return path.read_bytes()
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: OSError) -> KBError:
    return KBError(
        f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
    )


def _decode(data: bytes, path: Path) -> str:
    encoding = chardet.detect(data, max_bytes=len(data), prefer_superset=True)["encoding"]
    if encoding is None or "\0" in (text := data.decode(encoding, errors="replace")):
        raise KBError(
            f"{path} holds binary data (such as NUL bytes), not text. "
            "Give it the extension of its real type, or save it as UTF-8 text."
        )
    return re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff"))
