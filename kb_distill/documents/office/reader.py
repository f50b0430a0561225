"""Corrects a file for what anydoc overlooks, converts it, and reads the result as HTML."""

import re
from collections.abc import Callable
from pathlib import Path

import anydoc

from kb_distill.core.errors import KBError
from kb_distill.documents.archives import damaged
from kb_distill.documents.html import parse_html, parts_of
from kb_distill.documents.office.markup import Markup
from kb_distill.documents.office.opendocument import correct_opendocument
from kb_distill.documents.office.package import Package, locked
from kb_distill.documents.office.rtf import correct_rtf
from kb_distill.documents.office.sheets import correct_sheets, visible_sheets
from kb_distill.documents.office.slides import correct_slides
from kb_distill.documents.office.word import correct_word
from kb_distill.documents.parts import Heading, Part, Reading

_PACKAGES: dict[str, tuple[anydoc.Format, Callable[[Package], None]]] = {
    ".docx": ("docx", correct_word),
    ".pptx": ("pptx", correct_slides),
    ".xlsx": ("xlsx", correct_sheets),
    ".odt": ("odt", correct_opendocument),
}


def read_office(path: Path) -> Reading:
    kind, correct = _PACKAGES[path.suffix.lower()]
    package = Package(path)
    correct(package)
    data, sheets, warnings = package.packed(), list(visible_sheets(package)), package.warnings
    del package  # its trees are most of the memory
    parts = _parts(data, kind, path)
    if len(sheets) == 1 and parts:  # anydoc names sheets only when there are several
        parts.insert(0, Heading(sheets[0], level=1))
    return Reading(parts, warnings)


def read_rtf(path: Path) -> Reading:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    if not data.startswith(b"{\\rtf"):
        raise damaged(path)
    return Reading(_parts(correct_rtf(data), "rtf", path))


def read_csv(text: str, path: Path) -> Reading:
    # Excel takes a first line such as `sep=;` as an instruction.
    data = re.sub(r'(?i)\A"?sep=."?\n', "", text).encode()
    return Reading(_parts(data, "csv", path))


def _parts(data: bytes, kind: anydoc.Format, path: Path) -> list[Part]:
    try:
        document = anydoc.to_document(data, kind)
    except anydoc.EncryptedError as error:
        raise locked(path) from error
    except anydoc.ResourceLimitError as error:
        raise KBError(f"{path} is too large ({error}). Split it into smaller files.") from error
    except anydoc.ConvertError as error:
        raise damaged(path) from error
    return parts_of(parse_html(Markup(document, kind).html(), path))
