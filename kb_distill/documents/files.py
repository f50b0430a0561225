"""Finds the documents under some paths, and reads one into chunks."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.documents.chunking import cut_chunks
from kb_distill.documents.decoding import decode
from kb_distill.documents.docx import read_docx
from kb_distill.documents.epub import read_epub
from kb_distill.documents.html import read_html
from kb_distill.documents.markdown import read_markdown
from kb_distill.documents.parts import Reading
from kb_distill.documents.pdf.reader import read_pdf
from kb_distill.documents.plain_text import read_plain_text
from kb_distill.documents.rst import read_rst

_BOOKS = (".pdf", ".epub", ".docx")
_WEB_PAGES = (".html", ".htm", ".xhtml")
SUFFIXES = (*_BOOKS, *_WEB_PAGES, ".md", ".markdown", ".mdx", ".rst", ".txt")
MAX_BOOK_MB = 1000  # most of which is pictures
MAX_TEXT_MB = 50

_SUPPORTED = "PDF, EPUB, DOCX, HTML, Markdown, reStructuredText or .txt"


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
    errors: list[OSError] = []
    for path in paths:
        try:
            if path.is_dir():
                for inside, is_file in _walk(path, errors):
                    # Not a broken link or a pipe, and not a link that would lose its type.
                    if is_file and _is_supported(inside.resolve()):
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
    failures = sorted({str(_unreadable(Path(error.filename), error)) for error in errors})
    if not files:
        where = ", ".join(map(str, paths)) or "an empty list of paths"
        nothing = f"Found no documents in {where}. Give {_SUPPORTED} files, or their folder."
        raise KBError("\n".join([*failures, nothing]))
    return Found(sorted(files), sorted(skipped), failures)


def file_digest(path: Path) -> str:
    """The file's SHA-256, if it is within the limit for its type."""
    digest = hashlib.sha256()
    try:
        _checked_size(path)
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError as error:
        raise _unreadable(path, error) from error
    return digest.hexdigest()


def read_document(
    path: Path,
    chunk_chars: int = 1000,
    password: str | None = None,
    on_ocr: Callable[[int, int], None] | None = None,
    scans: Path | None = None,
) -> Document:
    """Reads one file into at least one chunk, or raises `KBError`.

    OCR takes seconds a page, so `on_ocr` is told before each: the pages done, and how many in all.
    The pages that it reads are kept in the folder `scans`, which must be this file's alone.
    """
    _require_supported(path)
    try:
        reading = _read(path, password, on_ocr, scans) if _checked_size(path) else Reading([])
    except OSError as error:
        raise _unreadable(path, error) from error
    except RecursionError as error:
        raise KBError(f"{path} is nested too deeply to read. Save it as text or PDF.") from error
    chunks = cut_chunks(reading.parts, chunk_chars)
    if not chunks:
        empty = f"{path} is empty: it has no body text. Add its text, or leave the file out."
        raise KBError(" ".join([empty, *reading.warnings]))
    return Document(chunks, reading.warnings, reading.complete)


def _read(
    path: Path, password: str | None, on_ocr: Callable[[int, int], None] | None, scans: Path | None
) -> Reading:
    suffix = path.suffix.lower()
    if suffix == ".pdf":
        return read_pdf(path, password, on_ocr, scans)
    if suffix == ".epub":
        return read_epub(path)
    if suffix == ".docx":
        return read_docx(path)
    text = decode(path.read_bytes(), path)
    if suffix in _WEB_PAGES:
        return Reading(read_html(text, path))
    if suffix == ".rst":
        return read_rst(text, path)
    return Reading(read_plain_text(text) if suffix == ".txt" else read_markdown(text))


def _walk(folder: Path, errors: list[OSError]) -> Iterator[tuple[Path, bool]]:
    """Each name that is not a folder, and whether it is a regular file."""
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        # Links to folders can form a loop, and a knowledge base's own reports are not documents.
        if (real := Path(parent).resolve()) in seen or "kb.sqlite" in names:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if not name.startswith(".")]
        # Office keeps a lock file, ~$name.docx, beside a document that is open.
        for path in (Path(parent, name) for name in names if not name.startswith((".", "~$"))):
            try:
                yield path, path.is_file()
            except OSError as error:
                errors.append(error)


def _is_supported(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _require_supported(path: Path) -> None:
    if not _is_supported(path):
        raise KBError(f"{path} is not of a supported type. Convert it to {_SUPPORTED}.")


def _checked_size(path: Path) -> int:
    max_mb = MAX_BOOK_MB if path.suffix.lower() in _BOOKS else MAX_TEXT_MB
    if (size := path.stat().st_size) > max_mb * 1_000_000:
        raise KBError(f"{path} is past the limit of {max_mb} MB. Split it into smaller files.")
    return size


def _unreadable(path: Path, error: OSError) -> KBError:
    return KBError(
        f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
    )
