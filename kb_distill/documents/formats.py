"""Tells a file's format by its name, and how large it may be."""

import re
from mimetypes import guess_type
from pathlib import Path

from kb_distill.core.errors import KBError

SUPPORTED = (
    "PDF, EPUB, DOCX, PPTX, XLSX, ODT, RTF, CSV, HTML, Markdown, reStructuredText, AsciiDoc, "
    "LaTeX, notebook or .txt"
)
MAX_BOOK_MB = 1000  # most of which is pictures
MAX_TEXT_MB = 50
MAX_CSV_MB = 5  # a cell costs as much time as a paragraph
MAX_PANDOC_MB = 2

_SUFFIXES = {
    "pdf": ".pdf",
    "epub": ".epub",
    "office": ".docx .pptx .xlsx .odt",
    "rtf": ".rtf",
    "csv": ".csv .tsv",
    "html": ".html .htm .xhtml",
    "markdown": ".md .markdown .mdx",
    "rst": ".rst",
    "asciidoc": ".adoc .asciidoc .asc",
    "latex": ".tex .latex",
    "notebook": ".ipynb",
    "text": ".txt .text",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# Other files without an extension are mostly programs and their settings.
_PLAIN_NAME = re.compile(
    r"(?:readme|changelog|copyright|(?=[A-Z])(?i:read_?me|change(?:s|log)|history|news|releases?"
    r"|notes|licen[cs]e|copying|copyright|notice|patents|install|upgrad(?:e|ing)|usage|manual|faq"
    r"|howto|help|tutorial|guide|about|design|hacking|contributing|contributors|authors|credits"
    r"|thanks|maintainers|todo|roadmap|bugs|security|support|code_of_conduct))"
    r"(?:[-_][\w-]+)?(?:\.[A-Z\d][\w.-]*|\.[a-z]{2}[-_][A-Z]{2})?"
)


def format_of(path: Path) -> str | None:
    if name := _FORMATS.get(path.suffix.lower()):
        return name
    # README.Debian is text, and README.PNG is not.
    return "text" if _PLAIN_NAME.fullmatch(path.name) and not guess_type(path.name)[0] else None


def require_format(path: Path) -> str:
    """A file without an extension is taken for text when the user names it."""
    if name := format_of(path) or ("" if path.suffix else "text"):
        return name
    raise KBError(f"{path} is not of a supported type. Convert it to {SUPPORTED}.")


def require_within_limit(path: Path, size: int) -> None:
    limits = dict.fromkeys(("pdf", "epub", "office"), MAX_BOOK_MB)
    limits |= dict.fromkeys(("asciidoc", "latex"), MAX_PANDOC_MB) | {"csv": MAX_CSV_MB}
    if size > (max_mb := limits.get(format_of(path) or "", MAX_TEXT_MB)) * 1_000_000:
        raise KBError(f"{path} is past the limit of {max_mb} MB. Split it into smaller files.")


def unreadable(path: Path, error: OSError) -> KBError:
    return KBError(
        f"Cannot read {path}: {error.strerror or error}. Check the path and its permissions."
    )
