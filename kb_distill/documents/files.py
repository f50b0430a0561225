"""Reads a file into chunks, with the reader for its format."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.documents.asciidoc import read_asciidoc
from kb_distill.documents.chunking import cut_chunks
from kb_distill.documents.epub import read_epub
from kb_distill.documents.formats import require_format, require_within_limit, unreadable
from kb_distill.documents.html import read_web_page
from kb_distill.documents.latex import read_latex
from kb_distill.documents.markdown import read_markdown_page
from kb_distill.documents.notebook import read_notebook
from kb_distill.documents.office.reader import read_csv, read_office, read_rtf
from kb_distill.documents.parts import Reading
from kb_distill.documents.pdf.reader import read_pdf
from kb_distill.documents.plain_text import read_plain_text
from kb_distill.documents.rst import read_rst
from kb_distill.text.decoding import decode

_FROM_FILE = {"epub": read_epub, "office": read_office, "rtf": read_rtf}
_FROM_TEXT: dict[str, Callable[[str, Path], Reading]] = {
    "asciidoc": read_asciidoc,
    "csv": read_csv,
    "html": read_web_page,
    "latex": read_latex,
    "markdown": read_markdown_page,
    "notebook": read_notebook,
    "rst": read_rst,
    "text": lambda text, _: Reading(read_plain_text(text)),
}


class NoText(KBError):
    """A sound source file with nothing to read, as a site's menus, stubs and settings are."""


@dataclass(frozen=True)
class Document:
    chunks: list[Chunk]
    warnings: list[str] = field(default_factory=list)  # what was lost, and the remedy
    complete: bool = True  # false when installing the OCR extra could read more


def file_digest(path: Path) -> str:
    """The file's SHA-256, if it is within the limit for its type."""
    digest = hashlib.sha256()
    try:
        _checked_size(path)
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError as error:
        raise unreadable(path, error) from error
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
    kind = require_format(path)
    try:
        if not _checked_size(path):
            reading = Reading([])
        elif kind == "pdf":
            reading = read_pdf(path, password, on_ocr, scans)
        elif kind in _FROM_FILE:
            reading = _FROM_FILE[kind](path)
        else:
            reading = _FROM_TEXT[kind](decode(path.read_bytes(), path), path)
    except OSError as error:
        raise unreadable(path, error) from error
    except RecursionError as error:
        raise KBError(f"{path} is nested too deeply to read. Save it as text or PDF.") from error
    chunks = cut_chunks(reading.parts, chunk_chars)
    if not chunks:
        empty = f"{path} is empty: it has no body text. Add its text, or leave the file out."
        raise (NoText if kind in _FROM_TEXT else KBError)(" ".join([empty, *reading.warnings]))
    return Document(chunks, reading.warnings, reading.complete)


def _checked_size(path: Path) -> int:
    require_within_limit(path, size := path.stat().st_size)
    return size
