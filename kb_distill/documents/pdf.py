"""Reads a PDF: lines, less margins and contents, gathered under headings into blocks."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.documents.parts import Part
from kb_distill.documents.pdf_contents import without_contents
from kb_distill.documents.pdf_headings import Bookmark, with_headings
from kb_distill.documents.pdf_joining import Joiner
from kb_distill.documents.pdf_lines import Line, clean, page_lines
from kb_distill.documents.pdf_margins import without_margins
from kb_distill.documents.pdf_paragraphs import gather_blocks
from kb_distill.errors import KBError

MAX_PAGES = 10_000

# Which of a destination's numbers is the top of the view, for the modes that have one.
_TOP = {
    raw.PDFDEST_VIEW_XYZ: 1,
    raw.PDFDEST_VIEW_FITH: 0,
    raw.PDFDEST_VIEW_FITBH: 0,
    raw.PDFDEST_VIEW_FITR: 3,
}


def read_pdf(data: bytes, path: Path) -> tuple[list[Part], list[int]]:
    """The PDF's parts, and the numbers of the pages whose text could not be had."""
    with closing(_open(data, path)) as pdf:
        if len(pdf) > MAX_PAGES:
            raise KBError(
                f"{path} has {len(pdf):,} pages, past the limit of {MAX_PAGES:,}. "
                "Split it into smaller files."
            )
        pages, pictured, failed = _read_pages(pdf)
        outline = list(_outline(pdf))
    if not any(pages):
        if failed and not pictured:
            raise _damaged(path)
        raise KBError(
            f"{path} has no text; it may be a scan. Add a text layer with OCR "
            f'(for example: ocrmypdf "{path.name}" with-text.pdf) and use that file.'
        )

    # A step that would leave nothing has mistaken the body for something else.
    pages = bodies if any(bodies := without_margins(pages)) else pages
    # A scan with a stamped page number is still a scan, so this comes after the margins.
    textless = sorted(failed + [number for number in pictured if not pages[number - 1]])
    pages = bodies if any(bodies := without_contents(pages)) else pages

    joiner = Joiner(line for page in pages for line in page)
    return gather_blocks(with_headings(pages, outline, joiner), joiner), textless


def _open(data: bytes, path: Path) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise KBError(
                f"{path} is password-protected. Save a copy without the password (for example: "
                f'qpdf --password=PASSWORD --decrypt "{path.name}" open.pdf) and use that file.'
            ) from error
        raise _damaged(path) from error


def _damaged(path: Path) -> KBError:
    return KBError(f"{path} is damaged, or is not a PDF. Download or export it again.")


def _read_pages(pdf: pdfium.PdfDocument) -> tuple[list[list[Line]], list[int], list[int]]:
    """Every page's lines, the pages that hold an image, and the pages that failed to load."""
    pages, pictured, failed = [], [], []
    for number in range(1, len(pdf) + 1):
        lines = []
        try:
            with closing(pdf[number - 1]) as page:
                lines = page_lines(page, number, _label(pdf, number))
                if len(lines) < 4 and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                    pictured.append(number)
        except pdfium.PdfiumError:
            failed.append(number)
            lines = []
        pages.append(lines)
    return pages, pictured, failed


def _label(pdf: pdfium.PdfDocument, number: int) -> str | None:
    try:
        return clean(pdf.get_page_label(number - 1)) or None
    except UnicodeDecodeError:
        return None


def _outline(pdf: pdfium.PdfDocument) -> Iterator[Bookmark]:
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
