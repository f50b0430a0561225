"""Typeset corpora/handbook.md as corpora/handbook.pdf. Run it after editing the handbook.

The same text and the same fpdf2 give the same bytes.
"""

from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from fpdf import FPDF
from markdown_it import MarkdownIt
from markdown_it.token import Token

CORPORA = Path(__file__).resolve().parent.parent / "corpora"
# Fixed, since the current time would make every build differ.
CREATED = datetime(2025, 1, 1, tzinfo=UTC)
MARGIN = 28  # millimetres, like the line height
LINE_HEIGHT = 6


class Handbook(FPDF):
    """Pages with a running head and a number, which a PDF reader has to leave out of the text."""

    def header(self) -> None:
        if self.page_no() > 1:
            self.set_font("Helvetica", "I", 9)
            self.text(MARGIN, 16, self.title or "")

    def footer(self) -> None:
        self.set_y(-18)
        self.set_font("Helvetica", "", 9)
        self.cell(0, LINE_HEIGHT, str(self.page_no()), align="C")

    def add_title(self, title: str) -> None:
        self.set_title(title)
        self.set_font("Helvetica", "B", 18)
        self.write(10, title)
        self.ln(15)

    def add_heading(self, heading: str) -> None:
        # A heading alone at the foot of a page would be cut off from its section.
        if self.will_page_break(5 * LINE_HEIGHT):
            self.add_page()
        self.ln(3)
        self.start_section(heading)
        self.set_font("Helvetica", "B", 13)
        self.write(LINE_HEIGHT, heading)
        self.ln(LINE_HEIGHT + 3)

    def add_paragraph(self, spans: list[Token]) -> None:
        for span in spans:
            if span.type == "code_inline":
                self.set_font("Courier", "", 11)
                # A command broken over two lines could not be copied from the page.
                if self.get_string_width(span.content) + 4 > self.w - MARGIN - self.get_x():
                    self.ln(LINE_HEIGHT)
            else:
                self.set_font("Times", "", 12)
            self.write(LINE_HEIGHT, " " if span.type == "softbreak" else span.content)
        self.ln(LINE_HEIGHT + 3)


def typeset(markdown: str) -> bytes:
    """Return the PDF of a text made of one title, second-level headings and paragraphs."""
    pdf = Handbook(format="A4")
    pdf.set_creation_date(CREATED)
    pdf.set_margin(MARGIN)
    pdf.c_margin = 0
    # Deflate's output differs between builds of zlib.
    pdf.set_compression(False)
    pdf.add_page()
    for opening, block in pairwise(MarkdownIt().parse(markdown)):
        if block.type != "inline":
            continue
        if opening.tag == "h1":
            pdf.add_title(block.content)
        elif opening.tag == "h2":
            pdf.add_heading(block.content)
        else:
            pdf.add_paragraph(block.children or [])
    return bytes(pdf.output())


if __name__ == "__main__":
    markdown = (CORPORA / "handbook.md").read_text(encoding="utf-8")
    (CORPORA / "handbook.pdf").write_bytes(typeset(markdown))
