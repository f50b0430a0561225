"""Finds damaged pages. PDFium shows as much of one as it can, often nothing, without an error."""

import logging
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pypdf import PageObject, PdfReader
from pypdf.errors import DependencyError
from pypdf.generic import ArrayObject, StreamObject

# A blank page's content can still set a colour or a clip.
_BLANK_BYTES = 100
_MOST_UNPACKED = 75_000_000  # bytes of a page's content that are checked


def damaged_pages(path: Path, password: str | None, empty: Sequence[bool]) -> list[int]:
    """The pages whose content cannot be unpacked whole. `empty` says which PDFium found so."""
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    # PDFium could open the file, so pypdf's failure to do the same says nothing about any page.
    with path.open("rb") as file, suppress(Exception):
        reader = PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):
            reader.decrypt(password or "")
        pages = list(zip(reader.pages, empty, strict=True))
        return [number for number, both in enumerate(pages, 1) if _is_damaged(*both)]
    return []


def _is_damaged(page: PageObject, empty: bool) -> bool:
    if "/Contents" not in page:
        return False
    try:
        contents = page["/Contents"]
        for part in contents if isinstance(contents, ArrayObject) else [contents]:
            stream = part.get_object()
            if not isinstance(stream, StreamObject) or _breaks_off(stream):
                return True
            if empty and len(stream._data) > _BLANK_BYTES and not _is_text(stream.get_data()):
                return True
    except DependencyError:  # such as for AES, which PDFium reads by itself
        return False
    except Exception:  # pypdf passes on whatever a filter raises
        return True
    return False


def _breaks_off(stream: StreamObject) -> bool:
    """Through zlib itself, since pypdf too keeps quiet about a stream that it could only begin."""
    if stream.get("/Filter") not in ("/FlateDecode", ["/FlateDecode"]) or not stream._data:
        return False
    unpacker = zlib.decompressobj()
    unpacker.decompress(stream._data, _MOST_UNPACKED)
    return not unpacker.eof and not unpacker.unconsumed_tail


def _is_text(data: bytes) -> bool:
    return bool(data) and data.isascii()
