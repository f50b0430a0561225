"""Reads what a PDF declares about itself: its bookmarks and its printed page numbers."""

from collections.abc import Iterator

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.documents.pdf.headings import Bookmark
from kb_distill.documents.pdf.lines import clean

# Which of a destination's numbers is the top of the view, for the modes that have one.
_TOP = {
    raw.PDFDEST_VIEW_XYZ: 1,
    raw.PDFDEST_VIEW_FITH: 0,
    raw.PDFDEST_VIEW_FITBH: 0,
    raw.PDFDEST_VIEW_FITR: 3,
}


def page_label(pdf: pdfium.PdfDocument, number: int) -> str | None:
    try:
        return clean(pdf.get_page_label(number - 1)) or None
    except UnicodeDecodeError:
        return None


def bookmarks(pdf: pdfium.PdfDocument) -> Iterator[Bookmark]:
    for entry in pdf.get_toc():
        try:
            title, target = clean(entry.get_title()), entry.get_dest()
        except UnicodeDecodeError:
            continue
        if title and target and (index := target.get_index()) is not None:
            mode, view = target.get_view()
            top = view[_TOP[mode]] if mode in _TOP and len(view) > _TOP[mode] else None
            # A top that is left unset reads as 0.
            yield Bookmark(title, entry.level, index + 1, top or None)
