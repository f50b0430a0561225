"""Reads a PDF: lines, less margins and contents, gathered under headings into blocks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.core.errors import KBError
from kb_distill.documents.keeping import kept
from kb_distill.documents.parts import Reading
from kb_distill.documents.pdf import ocr
from kb_distill.documents.pdf.contents import without_contents
from kb_distill.documents.pdf.damage import damaged_pages
from kb_distill.documents.pdf.headings import with_headings
from kb_distill.documents.pdf.joining import Joiner
from kb_distill.documents.pdf.lines import Line
from kb_distill.documents.pdf.losses import Loss, loss_warnings
from kb_distill.documents.pdf.margins import without_margins, without_stamps
from kb_distill.documents.pdf.outline import bookmarks, page_label
from kb_distill.documents.pdf.pages import Page, is_right_to_left, read_page, scan_page
from kb_distill.documents.pdf.paragraphs import gather_blocks

MAX_PAGES = 10_000

# PDFium keeps every font and picture it has read until the file is closed.
_PAGES_PER_OPENING = 100
_STAMP_CHARS = 80


def read_pdf(
    path: Path,
    password: str | None = None,
    on_ocr: Callable[[int, int], None] | None = None,
    kept_in: Path | None = None,
) -> Reading:
    with closing(_open(path, password)) as pdf:
        if (count := len(pdf)) > MAX_PAGES:
            raise KBError(
                f"{path} has {count:,} pages, past the limit of {MAX_PAGES:,}. "
                "Split it into smaller files."
            )
        outline = list(bookmarks(pdf))
    read, losses = _read_pages(path, password, count)
    pages = [[] if page.garbled else page.lines for page in read]

    scans = _scans(read, pages)
    for number in scans:
        hopeless = read[number - 1].garbled and is_right_to_left(read[number - 1].lines)
        losses[number] = Loss.GARBLED if hopeless else Loss.NEEDS_OCR
    if ocr.is_installed():
        scans = [number for number in scans if losses[number] is Loss.NEEDS_OCR]
        _scan_pages(_each(path, password, scans), len(scans), read, pages, losses, on_ocr, kept_in)

    warnings = loss_warnings(path, losses)
    if not any(pages):
        raise KBError(
            " ".join(warnings)
            or f"{path} has no text: its pages are blank or only pictures. Leave the file out."
        )
    # A step that would leave nothing has mistaken the body for something else.
    pages = bodies if any(bodies := without_stamps(pages)) else pages
    pages = bodies if any(bodies := without_margins(pages)) else pages
    pages = bodies if any(bodies := without_contents(pages)) else pages
    joiner = Joiner(line for page in pages for line in page)
    parts = gather_blocks(with_headings(pages, outline, joiner), joiner)
    return Reading(parts, warnings, complete=Loss.NEEDS_OCR not in losses.values())


def _open(path: Path, password: str | None) -> pdfium.PdfDocument:
    # One password serves a whole folder, and would be wrong for a file that opens without it.
    for attempt in dict.fromkeys([None, password]):
        try:
            pdf = pdfium.PdfDocument(path.open("rb"), password=attempt, autoclose=True)
        except pdfium.PdfiumError as error:
            if error.err_code == raw.FPDF_ERR_SECURITY:
                raise KBError(
                    f"{path} is locked with DRM. Ask its seller for a copy without DRM."
                ) from error
            if error.err_code != raw.FPDF_ERR_PASSWORD:
                raise KBError(
                    f"{path} is damaged, or is not a PDF. Download or export it again."
                ) from error
        else:
            if pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
                pdf.init_forms()
            return pdf
    if password is None:
        raise KBError(f"{path} is password-protected. Give its password with --password.")
    raise KBError(f"{path} is password-protected, and the password is wrong. Check --password.")


def _each(
    path: Path, password: str | None, numbers: Sequence[int]
) -> Iterator[tuple[pdfium.PdfDocument, int]]:
    """Each page number, with an open document to read it from."""
    for start in range(0, len(numbers), _PAGES_PER_OPENING):
        with closing(_open(path, password)) as pdf:
            for number in numbers[start : start + _PAGES_PER_OPENING]:
                yield pdf, number


def _read_pages(path: Path, password: str | None, count: int) -> tuple[list[Page], dict[int, Loss]]:
    pages, damaged = [], []
    numbered: set[int] = set()
    for pdf, number in _each(path, password, range(1, count + 1)):
        try:
            with closing(pdf[number - 1]) as page:
                pages.append(read_page(page, number, page_label(pdf, number), numbered))
        except pdfium.PdfiumError, ArithmeticError, ValueError:
            # The last two come from places and sizes that are zero or not numbers.
            pages.append(Page())
            damaged.append(number)
    damaged += damaged_pages(path, password, [page.empty for page in pages])
    icons = [number for number, page in enumerate(pages, 1) if page.icons]
    return pages, dict.fromkeys(icons, Loss.ICONS) | dict.fromkeys(damaged, Loss.DAMAGED)


def _scans(read: list[Page], pages: list[list[Line]]) -> list[int]:
    """The pages whose text, if they have any, can only be had from their picture."""
    # A scan with a stamped page number, or a scanner's name, is still a scan.
    bodies = without_margins(pages) if any(pages) and any(x.pictured for x in read) else pages
    return [
        number
        for number, (page, body) in enumerate(zip(read, bodies, strict=True), 1)
        if page.garbled
        or page.gibberish
        or (page.pictured > 0.05 and not body)
        or (page.pictured > 0.8 and _length(body) < _STAMP_CHARS)
    ]


def _scan_pages(
    scans: Iterator[tuple[pdfium.PdfDocument, int]],
    count: int,
    read: list[Page],
    pages: list[list[Line]],
    losses: dict[int, Loss],
    on_ocr: Callable[[int, int], None] | None,
    kept_in: Path | None,
) -> None:
    """Puts what OCR reads into `pages`, and brings `losses` up to date."""
    for done, (pdf, number) in enumerate(scans):
        if on_ocr:
            on_ocr(done, count)
        try:
            with closing(pdf[number - 1]) as page:
                scan = partial(scan_page, page, number, page_label(pdf, number))
                lines, legible = kept(kept_in, f"-page-{number}", tuple[list[Line], bool], scan)
        except pdfium.PdfiumError:
            losses[number] = Loss.DAMAGED
            continue
        # A title over a photograph is better read from the text layer.
        lead = 1 if read[number - 1].gibberish else 1.2
        if _length(lines) > lead * _length(pages[number - 1]):
            pages[number - 1] = lines
        if legible:
            del losses[number]
        else:
            losses[number] = Loss.ILLEGIBLE


def _length(lines: list[Line]) -> int:
    return sum(len(line.text) for line in lines)
