"""Text in a PDF that is not in force, and quantities whose meaning is in how they are drawn."""

import random
import re
import textwrap
from io import BytesIO
from pathlib import Path

import matplotlib
import pytest
from fpdf import FPDF
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import (
    ArrayObject,
    DecodedStreamObject,
    DictionaryObject,
    FloatObject,
    NameObject,
)

from kb_distill.documents.files import read_document
from kb_distill.documents.pdf import ocr
from kb_distill.documents.pdf.lines import Word

PROSE = (
    "Every kite that leaves the workshop is flown once over the meadow behind the church, where "
    "the wind is steady enough to show whether the bridle has been tied evenly and whether the "
    "spars have been seated firmly in their pockets, after which the maker folds the sail along "
    "its seams and writes the date upon the label that travels with it to the shop in the town, "
    "and there another worker checks the label against the order before wrapping the parcel."
)
LINES = textwrap.wrap(PROSE, 70)


class Page(FPDF):
    def __init__(self):
        super().__init__(unit="pt")
        self.add_page()
        self.set_font("helvetica", size=10)

    def lines(self, lines=LINES, top=200):
        for i, line in enumerate(lines):
            self.text(90, top + 13 * i, line)

    def run(self, text, **style):
        with self.local_context(**style):
            self.write(13, text)

    def unicode(self):
        self.add_font("dejavu", fname=Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
        self.set_font("dejavu", size=10)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(ocr, "find_spec", lambda name: None)

    def read(pdf, warning=None):
        (pdf.output if isinstance(pdf, FPDF) else pdf.write)(tmp_path / "a.pdf")
        document = read_document(tmp_path / "a.pdf")
        assert [warning in text for text in document.warnings] == ([True] if warning else [])
        assert not any(chunk.section for chunk in document.chunks)
        return "\n\n".join(chunk.text for chunk in document.chunks)

    return read


def edited(pdf):
    return PdfWriter(clone_from=BytesIO(pdf.output()))


def dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


@pytest.mark.parametrize("seed", range(8))
def test_exactly_the_words_in_force_are_read(read, tmp_path, seed):
    rng, pdf, kept = random.Random(seed), Page(), []
    shown = [{}, {}, {}, {"font_style": "U"}, {"text_color": (200, 0, 0)}, {"font_style": "B"}]
    void = [{"font_style": "S"}, {"text_color": 255}, {"fill_opacity": 0}]
    pdf.set_font_size(rng.choice([8, 10, 12]))
    for number, word in enumerate(PROSE.split()):
        pdf.run(word, **(style := rng.choice(shown + void)))
        pdf.run(" " if number % 9 else "\n")
        kept += [word] * (style in shown)
    turned = edited(pdf)
    turned.pages[0].rotate(90 * (seed % 4)).transfer_rotation_to_content()
    turned.write(tmp_path / "b.pdf")
    chunks = read_document(tmp_path / "b.pdf").chunks
    assert sorted(" ".join(f"{x.section or ''} {x.text}" for x in chunks).split()) == sorted(kept)


def test_part_of_a_word_is_struck_but_a_long_rule_strikes_nothing(read):
    pdf = Page()
    pdf.run("It costs ")
    pdf.run("4", font_style="S")
    pdf.run("5 euros.")
    pdf.text(200, 100, "Peak wind.")
    pdf.line(50, 97, 500, 97)
    assert read(pdf) == "It costs 5 euros.\n\nPeak wind."


def test_text_that_a_reviewer_struck_or_blacked_out(read):
    pdf = Page()
    pdf.text(90, 100, "Kites are not sold to Ann Example today.")
    x = [
        90 + pdf.get_string_width("Kites are not sold to Ann Example"[:n]) for n in (10, 13, 22, 33)
    ]
    pdf.rect(x[2] - 1, 90, x[3] - x[2] + 2, 13, "F")
    marked, low = edited(pdf), pdf.h - 103
    corners = [x[0], low + 12, x[1], low + 12, x[0], low, x[1], low]
    numbers = ArrayObject(map(FloatObject, corners))
    note = dictionary(Subtype=NameObject("/StrikeOut"), QuadPoints=numbers)
    marked.add_annotation(0, note)
    assert read(marked) == "Kites are sold to today."


def test_white_on_dark_highlighted_and_scanned_text_are_read(read):
    pdf = Page()
    pdf.rect(85, 88, 200, 16, "F")
    with pdf.local_context(text_color=255):
        pdf.text(90, 100, "Storms are dangerous.")
    pdf.lines()
    with pdf.local_context(fill_color=(255, 255, 0), fill_opacity=0.4):
        pdf.rect(85, 190, 200, 13, "F")
    pdf.add_page()
    pdf.image(Image.new("L", (8, 8), 255), 0, 0, pdf.w, pdf.h)
    with pdf.local_context(text_mode="INVISIBLE"):
        pdf.lines()
    assert read(pdf) == f"Storms are dangerous.\n\n{PROSE}\n\n{PROSE}"


@pytest.mark.parametrize(
    ("opening", "read_too"),
    [
        ("/OC /Off BDC", False),
        ("/OC /On BDC", True),
        ("/Span BMC 3 Tr", False),
    ],
)
def test_layers_and_unpainted_text(read, opening, read_too):
    pdf = Page()
    pdf.lines()
    writer = edited(pdf)
    page, content = writer.pages[0], DecodedStreamObject()
    more = f" {opening} BT /F1 10 Tf 90 400 Td (Old price.) Tj ET EMC"
    content.set_data(page.get_contents().get_data() + more.encode())
    page.replace_contents(content)
    on, off = (writer._add_object(dictionary(Type=NameObject("/OCG"))) for _ in range(2))
    page["/Resources"][NameObject("/Properties")] = dictionary(On=on, Off=off)
    layers = dictionary(OCGs=ArrayObject([on, off]), D=dictionary(OFF=ArrayObject([off])))
    writer.root_object[NameObject("/OCProperties")] = layers
    assert read(writer) == PROSE + "\n\nOld price." * read_too


@pytest.mark.parametrize(
    ("angle", "size", "style", "pages"),
    [
        (45, 80, {"text_color": (255, 0, 0)}, 1),
        (-30, 12, {"fill_opacity": 0.2}, 1),
        (0, 70, {"text_color": 210}, 1),
        (40, 12, {}, 3),
        (90, 8, {}, 3),
        (0, 14, {"text_color": 200}, 3),
    ],
)
def test_watermarks(read, angle, size, style, pages):
    pdf = Page()
    for number in range(pages):
        if number:
            pdf.add_page()
        pdf.lines(top=400)
        y = 450 if size > 40 else 600
        with pdf.rotation(angle, 150, y), pdf.local_context(font_size_pt=size, **style):
            pdf.text(150, y, "DRAFT 7")
    assert read(pdf) == "\n\n".join([PROSE] * pages)


def test_a_slanted_label_is_no_watermark(read):
    pdf = Page()
    pdf.lines()
    with pdf.rotation(45, 150, 600):
        pdf.text(150, 600, "Wingspan")
    assert read(pdf) == f"{PROSE}\n\nWingspan"


@pytest.mark.parametrize("drawn", ["before", "after", "apart"])
@pytest.mark.parametrize(("x", "step"), [(55, 1), (500, 1), (55, 2)])
def test_line_numbers(read, drawn, x, step):
    pdf = Page()
    for first, lines in ((96, LINES), (104, ["Then it is sent."])):
        if first > 100:
            pdf.add_page()
        marks = [(x, 200 + 13 * i, str(first + i)) for i in range(0, len(lines), step)]
        texts = [(90, 200 + 13 * i, line) for i, line in enumerate(lines)]
        pieces = marks + texts if drawn == "before" else texts + marks
        for piece in pieces if drawn == "apart" else sorted(pieces, key=lambda piece: piece[1]):
            pdf.text(*piece)
    assert read(pdf) == f"{PROSE}\n\nThen it is sent."


def test_pleading_paper(read):
    pdf = Page()
    for number in range(1, 29):
        pdf.text(50, 50 + 24 * number, str(number))
    pdf.lines(["The court sits on Monday."], top=300)
    assert read(pdf) == "The court sits on Monday."


@pytest.mark.parametrize("item", [LINES[:3], ["Tie the bridle to the frame"], ["spars"]])
def test_numbers_of_clauses_and_steps_stay(read, item):
    pdf = Page()
    for number in range(1, 7):
        top = 200 + 13 * len(item) * number
        pdf.text(70, top, str(number))
        pdf.lines(item, top)
    assert [word for word in read(pdf).split() if word.isdigit()] == list("123456")


def misnamed(pdf, wrong):
    """The page looks the same, but its font gives each small letter the code `wrong(code)`."""
    pdf.compress = False
    data = re.sub(
        rb"(?<=> <)00(6[1-9A-F]|7[0-9A])(?=>)",
        lambda found: b"%04X" % wrong(int(found[1], 16)),
        bytes(pdf.output()),
    )
    return PdfWriter(clone_from=BytesIO(data))


@pytest.mark.parametrize(
    "wrong",
    [
        lambda code: code + 0x7F,
        lambda code: code + 0xE000,
        lambda code: code + 0x3500,
        lambda code: code - 0x40,
        lambda code: (code - 94) % 26 + 97,
    ],
)
def test_gibberish_is_reported_and_not_indexed(read, wrong):
    pdf = Page()
    pdf.lines()
    pdf.add_page()
    pdf.unicode()
    pdf.lines()
    assert read(misnamed(pdf, wrong), warning="no usable text on page 2") == PROSE


def test_ocr_reads_a_page_that_is_partly_gibberish(tmp_path, monkeypatch):
    pdf = Page()
    pdf.lines([*LINES, "Ñøþ ßåðþ æçñ þøðå Æøþñ çßðå ÿåæ"])
    pdf.output(tmp_path / "a.pdf")
    lines = [*LINES, "It is sent by post."]
    words = [Word(line, 90, 400, 600 - 13 * i, 10) for i, line in enumerate(lines)]
    monkeypatch.setattr(ocr, "scan", lambda page: ocr.Scan(words, 800, legible=True))
    document = read_document(tmp_path / "a.pdf")
    assert (document.chunks[0].text.split()[-2:], document.warnings) == (["by", "post."], [])


def test_other_languages_are_not_gibberish(read):
    lines = [
        "Příliš žluťoučký drak vzlétl ve čtvrtek přes vrch a zmizel v mlze.",
        "Những cánh diều được thử trên đồng cỏ trước khi gửi đến cửa hàng.",
        "Każdy latawiec sprawdzamy w Szczebrzeszynie przy silnym wietrze.",
        "Каждого змея запускают над лугом, прежде чем отправить в магазин.",
        "Set the HTTP and SMTP ports, then check that DHCP is running.",
    ]
    pdf = Page()
    pdf.unicode()
    pdf.lines(lines)
    assert read(pdf).split() == " ".join(lines).split()


@pytest.mark.parametrize(("power", "written"), [("-12", "⁻¹²"), ("+3", "⁺³"), ("n", "^n")])
def test_exponents(read, power, written):
    pdf = Page()
    pdf.run("It leaks 10")
    pdf.run(power, char_vpos="SUP")
    pdf.run(" litres in 3-4 days.")
    assert read(pdf) == f"It leaks 10{written} litres in 3-4 days."


def test_stacked_fraction(read):
    pdf = Page()
    pdf.text(90, 100, "Cut 2")
    x = 91 + pdf.get_string_width("Cut 2")
    with pdf.local_context(font_size_pt=7):
        pdf.text(x, 96, "3")
        pdf.text(x, 103.5, "4")
    pdf.line(x, 97.5, x + 4, 97.5)
    pdf.text(x + 8, 100, "metres.")
    assert read(pdf) == "Cut 2 3/4 metres."


@pytest.mark.parametrize(("font", "offset"), [("Symbol", 0), ("SymbolMT", 0xF000)])
def test_symbol_font_that_names_its_codes(read, font, offset):
    pdf = Page()
    pdf.run("It is 40 ")
    pdf.unicode()
    pdf.current_font.name = font
    pdf.run("m")
    pdf.run("m thick.", font_family="helvetica")
    assert read(misnamed(pdf, lambda code: code + offset)) == "It is 40 μm thick."


@pytest.mark.parametrize("borders", ["ALL", "HORIZONTAL_LINES", "NONE"])
def test_rows_that_start_late(read, borders):
    rows = [("", "Silk", "Paper"), ("Box", "40", "12"), ("", "45", "14"), ("Delta", "30", "9")]
    pdf = Page()
    with pdf.table(rows, borders_layout=borders, text_align="L"):
        pass
    assert read(pdf) == "\n".join(map("\t".join, rows))


def test_cells_that_are_pictures_are_reported(read):
    pdf = Page()
    for y, name in ((100, "Kite"), (120, "Box"), (140, "Delta")):
        pdf.text(90, y, name)
    pdf.text(200, 100, "Folds")
    pdf.text(300, 100, "Lights")
    pdf.polyline([(205, 115), (208, 119), (214, 110)])
    pdf.image(Image.new("L", (8, 8)), 305, 131, 10)
    assert "Delta" in read(pdf, warning="in the cells of a table on page 1")
