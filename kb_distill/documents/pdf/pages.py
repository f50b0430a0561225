"""Reads one page into lines and table rows, in reading order."""

import re
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.documents.pdf import ocr
from kb_distill.documents.pdf.columns import in_column_order
from kb_distill.documents.pdf.drawing import hide_unseen
from kb_distill.documents.pdf.forms import field_words
from kb_distill.documents.pdf.gibberish import gibberish
from kb_distill.documents.pdf.icons import has_icons_in_cells
from kb_distill.documents.pdf.line_numbers import without_line_numbers
from kb_distill.documents.pdf.lines import Line, Sheet, body_size, lines_by_position, without_words
from kb_distill.documents.pdf.open_tables import with_open_tables
from kb_distill.documents.pdf.ruled_tables import with_ruled_tables
from kb_distill.documents.pdf.rules import Rule, joined_rules, page_strokes
from kb_distill.documents.pdf.text_layer import page_lines, text_rotation, unknown_share

# Shares of unknown characters. Formulas have some, but in Arabic they are letters of its words.
_GARBLED = 0.4
_GARBLED_RIGHT_TO_LEFT = 0.1
_RIGHT_TO_LEFT = re.compile("[\u05d0-\u05ea\u0620-\u064a\ufb50-\ufdff\ufe70-\ufefc]{3}")
_FEW_LINES = 4
# Text that was turned into outlines takes a path for each word, or each letter.
_OUTLINED_TEXT = 100


@dataclass(frozen=True)
class Page:
    lines: list[Line] = field(default_factory=list)
    garbled: bool = False  # then the lines are not its real text
    gibberish: bool = False  # then the lines are only the rest of its text
    icons: bool = False  # stand for words in a table
    pictured: float = 0  # the share under pictures; only measured where there are few lines
    empty: bool = False  # nothing at all is drawn


def read_page(page: pdfium.PdfPage, number: int, label: str | None, numbered: set[int]) -> Page:
    """`numbered` gathers, from page to page, where the document has line numbers."""
    drawing = hide_unseen(page)
    with closing(page.get_textpage()) as text_page:
        rotation = text_rotation(text_page) if text_page.count_chars() else page.get_rotation()
        unknown = unknown_share(text_page)
        upright = pdfium.PdfMatrix().rotate(rotation)
        _, foot, _, head = upright.on_rect(*page.get_bbox())
        sheet = Sheet(number, label, foot, head)
        turned = rotation != page.get_rotation()
        page.set_rotation(rotation)
        horizontal, vertical = page_strokes(page)
        lines = [] if turned else page_lines(text_page, sheet, horizontal, drawing)
    if turned:
        # PDFium orders the words of a line as the page is shown.
        with closing(page.get_textpage()) as text_page:
            lines = page_lines(text_page, sheet, horizontal, drawing)
    garbled = unknown > (_GARBLED_RIGHT_TO_LEFT if is_right_to_left(lines) else _GARBLED)
    nonsense = set() if garbled else gibberish(lines)
    lines = without_line_numbers([x for x in lines if x not in nonsense], sheet, numbered)
    if fields := field_words(page, body_size(lines) if lines else 10):
        # A form's labels are drawn in any order, and a line with a field does not wrap.
        filled = set(fields)
        lines = lines_by_position([*fields, *(w for line in lines for w in line.words)], sheet)
        lines = [replace(line, tabular=True) if filled & {*line.words} else line for line in lines]
    return Page(
        _laid_out(lines, joined_rules(horizontal), joined_rules(vertical), sheet) if lines else [],
        garbled=garbled,
        gibberish=bool(nonsense),
        icons=has_icons_in_cells(lines, [upright.on_rect(*box) for box in drawing.icons]),
        pictured=_pictured(page) if len(lines) < _FEW_LINES else 0,
        empty=not lines and raw.FPDFPage_CountObjects(page) == 0,
    )


def scan_page(page: pdfium.PdfPage, number: int, label: str | None) -> tuple[list[Line], bool]:
    """The lines that OCR finds, and whether they are all of the page's text."""
    scan = ocr.scan(page)
    sheet = Sheet(number, label, foot=0, head=scan.height)
    return _laid_out(lines_by_position(scan.words, sheet), [], [], sheet), scan.legible


def is_right_to_left(lines: list[Line]) -> bool:
    return any(_RIGHT_TO_LEFT.search(line.text) for line in lines)


def _laid_out(
    lines: list[Line], horizontal: list[Rule], vertical: list[Rule], sheet: Sheet
) -> list[Line]:
    lines = in_column_order(with_ruled_tables(lines, horizontal, vertical, sheet), sheet)
    return [without_words(line) for line in with_open_tables(lines, horizontal, sheet)]


def _pictured(page: pdfium.PdfPage) -> float:
    paths = islice(page.get_objects([raw.FPDF_PAGEOBJ_PATH]), _OUTLINED_TEXT)
    area = 0.0
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        box, form = image.get_bounds(), image.container
        while form is not None:
            box, form = form.get_matrix().on_rect(*box), form.container
        area += (box[2] - box[0]) * (box[3] - box[1])
    width, height = page.get_size()
    outlined = 0.5 if sum(1 for _ in paths) == _OUTLINED_TEXT else 0
    return max(area / max(1, width * height), outlined)
