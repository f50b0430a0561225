import re
from pathlib import Path

import matplotlib
import pytest
from fpdf import FPDF
from PIL import Image

from kb_distill.documents import pdf as pdf_reader
from kb_distill.documents.files import read_document
from kb_distill.documents.pdf_lines import clean
from kb_distill.errors import KBError

FILLER = "The pump lifts water from the lower pond to the tank on the hill behind the house."


class Book(FPDF):
    def __init__(self, running_head=None):
        super().__init__()
        self.running_head = running_head
        self.set_margins(25, 25)
        self.add_page()

    def header(self):
        if self.running_head:
            self.set_font("helvetica", "I", 9)
            self.text(25, 12, self.running_head)
            self.text(100, 288, str(self.page_no() + 10))

    def paragraph(self, text, font="helvetica", style="", size=11):
        self.set_font(font, style, size)
        self.multi_cell(0, size * 0.45, text, new_x="LMARGIN", new_y="NEXT")
        self.ln(4)

    def heading(self, text, size=16, bookmark=None, level=0):
        if bookmark:
            self.start_section(bookmark, level)
        self.paragraph(text, style="B", size=size)

    def picture(self):
        self.image(Image.new("L", (8, 8)), w=100)


@pytest.fixture
def read(tmp_path):
    def read(book, **options):
        book.output(tmp_path / "book.pdf")
        return read_document(tmp_path / "book.pdf", **options)

    return read


def contents(document):
    return [(chunk.section, chunk.text) for chunk in document.chunks]


def test_paragraphs_lists_and_code(read):
    book = Book()
    long = " ".join([FILLER] * 3)
    code = "if dry:\n    pump --prime\npump --start"
    book.paragraph(long)
    book.paragraph("You need:")
    book.paragraph("- a bucket\n- a spanner")
    book.paragraph(code, font="courier", size=9)
    expected = f"{long}\n\nYou need:\n\n- a bucket\n- a spanner\n\n{code}"
    assert contents(read(book)) == [(None, expected)]


def test_every_word_is_cited_on_its_page_and_margins_are_gone(read):
    book = Book(running_head="The Pump Handbook")
    book.set_page_label(label_style="r")
    book.set_font("helvetica", size=11)
    printed = {}
    for i in range(120):
        line = (
            f"valve{i:03} lets the water run from the lower pond to the tank on the hill and then"
        )
        book.cell(0, 5, line, new_x="LMARGIN", new_y="NEXT")
        printed[f"valve{i:03}"] = book.page_no()
    chunks = read(book).chunks
    cited = {
        word[0]: chunk.page_at(word.start()).page
        for chunk in chunks
        for word in re.finditer(r"valve\d+", chunk.text)
    }
    assert cited == printed
    assert not any(re.search(r"Handbook|\b1\d\b|\n", chunk.text) for chunk in chunks)
    assert chunks[-1].pages[-1].label == "iii"


def test_similar_lines_of_body_text_are_not_a_running_head(read):
    book = Book()
    for i in range(6):
        book.paragraph(f"Pump {i} lifts {i * 7} litres.")
        book.ln(10)
        book.paragraph(FILLER)
        book.add_page()
    text = " ".join(chunk.text for chunk in read(book).chunks)
    assert all(f"Pump {i} lifts" in text for i in range(6))


def test_outline_sections_start_at_their_line(read):
    question = "Why does the pump stop when the pond is low, and what can I do to start it again?"
    book = Book()
    book.heading("Chapter 1", size=18)
    book.heading("Faults", size=22, bookmark="Faults")
    book.paragraph(FILLER * 3)
    book.heading(f"1.1 {question}", bookmark=question, level=1)
    book.paragraph("It draws air.")
    book.heading("1.2 Is it loud?", bookmark="Is it loud?", level=1)
    book.paragraph("No.")
    found = contents(read(book))
    assert found[0][0] == "Faults"
    assert found[1:] == [(f"Faults > {question}", "It draws air."), ("Faults > Is it loud?", "No.")]


def test_bookmark_that_is_not_printed_takes_no_text(read):
    book = Book()
    book.paragraph(FILLER)
    book.start_section("Care")
    book.paragraph("Oil it yearly.")
    assert contents(read(book)) == [(None, FILLER), ("Care", "Oil it yearly.")]


def test_headings_by_font_without_an_outline(read):
    book = Book()
    book.heading("Pumps", size=20)
    book.heading("Priming", size=14)
    book.paragraph(FILLER)
    book.heading("Care", size=14)
    book.paragraph(FILLER)
    assert contents(read(book)) == [("Pumps > Priming", FILLER), ("Pumps > Care", FILLER)]


@pytest.mark.parametrize(
    ("end", "start", "mended"),
    [
        ("docu-", "mentation", "documentation"),
        ("dpkg-", "deb", "dpkg-deb"),
        ("--no-", "install-recommends", "--no-install-recommends"),
        ("32-", "bit", "32-bit"),
        ("non-", "English", "non-English"),
        ("pre-", "and post-war", "pre- and post-war"),
        ("(https://www.", "example.org/a)", "(https://www.example.org/a)"),
    ],
)
def test_broken_words(read, end, start, mended):
    book = Book()
    book.paragraph("Elsewhere the book mentions dpkg-deb.")
    book.paragraph(f"{FILLER[:-11]} and {end}\n{start} too.")
    assert f" {mended} too." in read(book).chunks[0].text


def test_clean():
    assert clean("o\ufb03ce\xa0 \ufb01le\x00 \ud835\udc65 \ud835") == "office file \U0001d465"


def test_contents_and_index_are_left_out_but_a_price_list_is_not(read):
    book = Book()
    book.heading("Contents", bookmark="Contents")
    book.paragraph("\n".join(f"Topic {name} {'. ' * 30}2" for name in "ABCDE"))
    book.add_page()
    book.heading("Prices", bookmark="Prices")
    book.paragraph("\n".join(f"Washer {'. ' * 30}{price}" for price in (3, 12, 2, 40, 7)))
    book.add_page()
    book.heading("Index", bookmark="Index")
    book.paragraph("pond, 2\npump, 1, 2\nwasher, 2")
    ((section, text),) = contents(read(book))
    assert (section, len(text.splitlines())) == ("Prices", 5)


def test_table_rows_keep_their_lines(read):
    book = Book()
    book.set_font("helvetica", size=11)
    rows = [("Model", "Lift", "Maker"), ("small", "4 m", "Hale"), ("large", "9 m", "Ames")]
    for row in rows:
        for cell in row:
            book.cell(60, 5, cell)
        book.ln()
    assert contents(read(book)) == [(None, "\n".join(map(" ".join, rows)))]


def test_footnote_mark_does_not_change_a_number(read):
    book = Book()
    book.set_font("helvetica", size=11)
    book.write(5, "The tank holds 750")
    book.char_vpos = "SUP"
    book.write(5, "1")
    book.char_vpos = "LINE"
    book.write(5, " litres.")
    assert contents(read(book)) == [(None, "The tank holds 750¹ litres.")]


def test_scanned_pages_are_reported_and_blank_ones_are_not(read):
    book = Book()
    book.paragraph(FILLER)
    book.add_page()
    book.add_page()
    book.picture()
    assert read(book).textless_pages == [3]


def test_scan(read):
    book = Book()
    book.picture()
    with pytest.raises(KBError, match=r"book\.pdf has no text.*ocrmypdf"):
        read(book)


def test_password(read):
    book = Book()
    book.paragraph(FILLER)
    book.set_encryption(owner_password="owner", user_password="reader")
    with pytest.raises(KBError, match=r"book\.pdf is password-protected"):
        read(book)


def test_truncated(tmp_path):
    book = Book()
    book.paragraph(FILLER)
    (tmp_path / "book.pdf").write_bytes(book.output()[:300])
    with pytest.raises(KBError, match=r"book\.pdf is damaged"):
        read_document(tmp_path / "book.pdf")


def test_page_limit(read, monkeypatch):
    monkeypatch.setattr(pdf_reader, "MAX_PAGES", 1)
    book = Book()
    book.add_page()
    with pytest.raises(KBError, match="has 2 pages, past the limit of 1"):
        read(book)


def test_an_opening_quote_drawn_as_a_lone_accent_stays_before_its_word(tmp_path):
    pdf = FPDF(unit="pt")
    pdf.add_page()
    pdf.add_font("dejavu", fname=Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    pdf.set_font("dejavu", size=10)
    pdf.text(72, 300, "Releases named \xa0stable’ are well tested. ")
    pdf.text(72 + pdf.get_string_width("Releases named \xa0"), 298, "\u0300")
    pdf.output(tmp_path / "quote.pdf")
    (chunk,) = read_document(tmp_path / "quote.pdf").chunks
    assert chunk.text == "Releases named \u0300stable’ are well tested."
