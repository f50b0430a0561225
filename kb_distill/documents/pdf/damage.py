"""Tells damaged pages from blank ones: PDFium shows both as empty, without an error."""

import logging
from io import BytesIO
from pathlib import Path

from pypdf import PageObject, PdfReader
from pypdf.generic import ArrayObject, StreamObject

# A blank page's content can still set a colour or a clip.
_BLANK_BYTES = 100


def damaged_pages(path: Path, password: str | None, empty: list[int]) -> list[int]:
    """Those of the empty pages whose content is there, but cannot be unpacked."""
    if not empty:
        return []
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    with path.open("rb") as file:
        try:
            reader = PdfReader(file)
            if reader.is_encrypted and not reader.decrypt(""):
                reader.decrypt(password or "")
            pages = [reader.pages[number - 1] for number in empty]
        except Exception:  # PDFium could open the file, so this says nothing about any page
            return []
        return [number for number, page in zip(empty, pages, strict=True) if _is_damaged(page)]


def _is_damaged(page: PageObject) -> bool:
    if "/Contents" not in page:
        return False
    try:
        contents = page["/Contents"]
        for part in contents if isinstance(contents, ArrayObject) else [contents]:
            stream = part.get_object()
            if not isinstance(stream, StreamObject):
                return True
            stored, data = BytesIO(), stream.get_data()
            stream.write_to_stream(stored)
            if stored.tell() > _BLANK_BYTES and not (data and data.isascii()):
                return True
    except Exception:  # pypdf passes on whatever a filter raises
        return True
    return False
