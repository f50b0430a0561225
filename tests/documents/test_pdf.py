import re
from difflib import SequenceMatcher
from io import BytesIO
from pathlib import Path

import matplotlib
import pypdfium2
import pytest
from fpdf import FPDF
from PIL import Image, ImageDraw
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, RectangleObject, TextStringObject

from kb_distill.core.errors import KBError
from kb_distill.documents.files import read_document
from kb_distill.documents.pdf import ocr, reader
from kb_distill.documents.pdf import reader as pdf_reader
from kb_distill.documents.pdf.lines import clean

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


@pytest.mark.parametrize("borders", ["ALL", "INTERNAL", "MINIMAL", "HORIZONTAL_LINES", "NONE"])
def test_table_over_pages_keeps_every_row_under_its_header(read, borders):
    book = Book(running_head="The Pump Handbook")
    book.paragraph(FILLER)
    rows = [(f"pump {i}", f"{i} m" if i % 5 else "", "Hale and Sons") for i in range(70)]
    with book.table([("Model", "Lift", "Maker"), *rows], borders_layout=borders, text_align="L"):
        pass
    chunks = read(book, chunk_chars=400).chunks
    assert chunks[0].text == FILLER
    tables = [chunk.text.split("\n") for chunk in chunks[1:]]
    assert {table[0] for table in tables} == {"Model\tLift\tMaker"}
    assert [row for table in tables for row in table[1:]] == ["\t".join(row) for row in rows]
    assert chunks[-1].page_end == book.page_no() > 1


def test_wrapped_and_spanning_cells(read):
    book = Book()
    book.set_font("helvetica", size=11)
    with book.table(text_align="L") as table:
        table.row(("Maker", "Use", "Built"))
        row = table.row()
        row.cell("Hale", rowspan=2)
        row.cell(FILLER)
        row.cell("1921")
        table.row(("wells", "1930"))
    expected = f"Maker\tUse\tBuilt\nHale\t{FILLER}\t1921\nHale\twells\t1930"
    assert contents(read(book)) == [(None, expected)]


def two_columns():
    """A page drawn straight across its columns, and its text in reading order."""
    book = Book()
    book.set_font("helvetica", size=11)
    sides = [
        [f"{side} line {word} runs on from the pond to the" for word in "abcdef"]
        for side in ("left", "right")
    ]
    for i, pair in enumerate(zip(*sides, strict=True)):
        for x, line in zip((25, 110), pair, strict=True):
            book.text(x, 60 + 5 * i, line)
    return book, " ".join(sides[0] + sides[1])


def words(document):
    return " ".join(word for chunk in document.chunks for word in chunk.text.split())


def test_columns_drawn_across_are_read_downwards(read):
    book, expected = two_columns()
    assert words(read(book)) == expected


@pytest.mark.parametrize("shown", [0, 90, 180, 270])
@pytest.mark.parametrize("drawn", [0, 90, 180, 270])
def test_rotation_makes_no_difference(read, tmp_path, drawn, shown):
    book = Book(running_head="The Pump Handbook")
    for maker in ("Hale", "Ames"):
        book.paragraph(f"{maker} says so. " + " ".join([FILLER] * 2))
        with book.table([("Maker", "Lift"), (maker, "4 m")]):
            pass
        book.add_page()
    expected = read(book)
    turned = PdfWriter(clone_from=tmp_path / "book.pdf")
    for page in turned.pages:
        page.rotate(drawn).transfer_rotation_to_content()
        page.rotate(shown)
    turned.write(tmp_path / "turned.pdf")
    assert read_document(tmp_path / "turned.pdf") == expected


def test_filled_in_form(tmp_path):
    book = Book()
    book.paragraph("Serial number:")
    form = PdfWriter(clone_from=BytesIO(book.output()))
    field = {"/Subtype": NameObject("/Widget"), "/FT": NameObject("/Tx")}
    field |= {"/T": TextStringObject("serial"), "/V": TextStringObject("A-1921")}
    field |= {"/Rect": RectangleObject([160, 756, 260, 772])}
    form.add_annotation(0, DictionaryObject({NameObject(key): field[key] for key in field}))
    fields = DictionaryObject({NameObject("/Fields"): form.pages[0]["/Annots"]})
    form.root_object[NameObject("/AcroForm")] = fields
    form.write(tmp_path / "form.pdf")
    assert words(read_document(tmp_path / "form.pdf")) == "Serial number: A-1921"


def test_footnote_mark_does_not_change_a_number(read):
    book = Book()
    book.set_font("helvetica", size=11)
    book.write(5, "The tank holds 750")
    book.char_vpos = "SUP"
    book.write(5, "1")
    book.char_vpos = "LINE"
    book.write(5, " litres.")
    assert contents(read(book)) == [(None, "The tank holds 750¹ litres.")]


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(ocr, "find_spec", lambda name: None)


def test_without_ocr_scans_are_listed_and_blank_pages_are_not(read, without_ocr):
    book = Book()
    book.paragraph(FILLER)
    book.add_page()
    for _ in range(2):
        book.add_page()
        book.picture()
    document = read(book)
    (warning,) = document.warnings
    assert re.search(r'book\.pdf has no usable text on pages 3-4.*pip install "\.\[ocr]"', warning)
    assert not document.complete


def test_without_ocr_a_scan_is_refused(read, without_ocr):
    book = Book()
    book.picture()
    with pytest.raises(KBError, match=r"book\.pdf has no usable text on page 1.*pip install"):
        read(book)


def test_font_without_a_character_map_is_no_usable_text(tmp_path, without_ocr):
    book = Book()
    book.add_font("dejavu", fname=Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    book.paragraph(FILLER, font="dejavu")
    (tmp_path / "book.pdf").write_bytes(book.output().replace(b"/ToUnicode", b"/NoUnicode"))
    with pytest.raises(KBError, match="no usable text on page 1"):
        read_document(tmp_path / "book.pdf")


@pytest.mark.parametrize("angle", [1, 90, 180])
def test_ocr_reads_a_scan_any_way_up(read, angle):
    printed = Book()
    printed.paragraph(f"{FILLER} It was built in 1921.")
    page = pypdfium2.PdfDocument(bytes(printed.output()))[0].render(scale=2).to_pil()
    picture = page.crop((100, 50, 1150, 450)).rotate(angle, expand=True, fillcolor="white")
    book = Book()
    book.paragraph("The next page is a scan.")
    book.add_page(format=[side / 2 / book.k for side in picture.size])
    book.image(picture, 0, 0, book.w, book.h)
    told = []
    document = read(book, on_ocr=lambda *progress: told.append(progress))
    expected = f"The next page is a scan. {FILLER} It was built in 1921."
    assert SequenceMatcher(None, words(document), expected).ratio() > 0.98
    assert (document.chunks[-1].page_end, told) == (2, [(0, 1)])
    assert (document.warnings, document.complete) == ([], True)


@pytest.mark.parametrize("damage", ["content", "page"])
def test_one_damaged_page_costs_that_page(tmp_path, damage):
    book = Book()
    for name in ("First", "Second", "Third"):
        book.paragraph(f"{name} page. {FILLER}")
        book.add_page()
    data = bytes(book.output())
    if damage == "content":
        start, end = list(re.finditer(rb"(?s)\bstream\n(.*?)\nendstream", data))[1].span(1)
        data = data[:start] + b"\xff" * (end - start) + data[end:]
    else:
        data = re.sub(rb"(/Kids \[\d+ 0 R\s)\d", rb"\g<1>0", data)
    (tmp_path / "book.pdf").write_bytes(data)
    document = read_document(tmp_path / "book.pdf")
    assert re.findall(r"(\w+) page", words(document)) == ["First", "Third"]
    assert ["book.pdf is damaged on page 2," in text for text in document.warnings] == [True]
    assert document.complete


@pytest.mark.parametrize("filler", [b"\x00", b"\xff", b" "])
def test_a_page_that_breaks_off_is_reported(tmp_path, filler):
    book = Book()
    book.paragraph(" ".join(f"Berth {number * 7919} is free." for number in range(150)))
    data = bytes(book.output())
    start, end = re.search(rb"(?s)\bstream\n(.*?)\nendstream", data).span(1)
    lost = (end - start) // 3
    (tmp_path / "book.pdf").write_bytes(data[: end - lost] + filler * lost + data[end:])
    document = read_document(tmp_path / "book.pdf")
    assert words(document).startswith("Berth 0 is free.")
    assert ["book.pdf is damaged on page 1," in text for text in document.warnings] == [True]


def test_password(tmp_path):
    for name, password in (("locked.pdf", "réader"), ("open.pdf", "")):
        book = Book()
        book.paragraph(FILLER)
        book.set_encryption(owner_password="owner", user_password=password)
        book.output(tmp_path / name)
        assert words(read_document(tmp_path / name, password="réader")) == FILLER
    with pytest.raises(KBError, match=r"locked\.pdf is password-protected.*with --password"):
        read_document(tmp_path / "locked.pdf")
    with pytest.raises(KBError, match="the password is wrong"):
        read_document(tmp_path / "locked.pdf", password="guess")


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


def test_pages_that_ocr_has_read_are_kept_for_a_run_that_is_stopped(tmp_path, monkeypatch):
    picture, pdf = Image.new("L", (1200, 300), 255), FPDF()
    ImageDraw.Draw(picture).text((40, 100), "The lamp burns rapeseed oil.", font_size=60)
    pdf.add_page()
    pdf.image(picture, w=190)
    pdf.output(tmp_path / "scan.pdf")
    first = read_document(tmp_path / "scan.pdf", scans=tmp_path / "kept")
    monkeypatch.setattr(reader, "scan_page", lambda *_: 1 / 0)
    assert read_document(tmp_path / "scan.pdf", scans=tmp_path / "kept") == first
    assert "rapeseed" in first.chunks[0].text
