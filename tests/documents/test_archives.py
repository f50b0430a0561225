import struct
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from kb_distill.core.errors import KBError
from kb_distill.documents import archives
from kb_distill.documents.files import read_document

CONTAINER = '<container><rootfiles><rootfile full-path="OPS/book.opf"/></rootfiles></container>'
PACKAGE = """<package xmlns="http://www.idpf.org/2007/opf"><manifest>
<item id="b" href="text/b%20b.xhtml" media-type="application/xhtml+xml"/>
<item id="a" href="text/a.xhtml" media-type="application/xhtml+xml"/>
<item id="n" href="nav.xhtml" media-type="application/xhtml+xml" properties="nav"/>
</manifest><spine><itemref idref="n"/><itemref idref="a"/><itemref idref="b"/></spine></package>"""
EPUB = {
    "META-INF/container.xml": CONTAINER,
    "OPS/book.opf": PACKAGE,
    "OPS/nav.xhtml": '<nav><h1>Contents</h1><a href="text/b%20b.xhtml#top">Valves</a></nav>',
    "OPS/text/b b.xhtml": "<p>Turn it.</p>",
    "OPS/text/a.xhtml": '<h1>Pumps</h1><p>Fill <span epub:type="pagebreak">7</span>it.</p>',
}
W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def pack(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def contents(path):
    return [(chunk.section, chunk.text) for chunk in read_document(path).chunks]


def paragraph(text, style="Normal", after=""):
    run = f"<w:r><w:t>{text}</w:t>{after}</w:r>"
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{run}</w:p>'


def word_document(body, prologue=""):
    names = {"Title": "Title", "H": "heading 1", "TOC1": "toc 1", "Code": "Source Code"}
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{key}"><w:name w:val="{name}"/></w:style>'
        for key, name in names.items()
    )
    note = f'<w:footnote w:id="1">{paragraph("Or by hand.")}</w:footnote>'
    return {
        "word/document.xml": f"{prologue}<w:document {W}><w:body>{body}</w:body></w:document>",
        "word/styles.xml": f"<w:styles {W}>{styles}</w:styles>",
        "word/footnotes.xml": f"<w:footnotes {W}>{note}</w:footnotes>",
    }


def test_epub_follows_its_spine_and_borrows_missing_titles(tmp_path):
    expected = [("Pumps", "Fill it."), ("Valves", "Turn it.")]
    assert contents(pack(tmp_path / "a.epub", EPUB)) == expected


def test_epub_style_sheets_strike_and_raise_text(tmp_path):
    links = '<link rel="stylesheet" href="gone.css"/><link rel="stylesheet" href="../s.css"/>'
    members = EPUB | {
        "OPS/s.css": ".c1 { text-decoration: line-through } .c2 { vertical-align: super }",
        "OPS/text/a.xhtml": links + '<p><span class="c1">9</span>4 m<span class="c2">2</span></p>',
    }
    assert contents(pack(tmp_path / "a.epub", members))[0] == (None, "4 m²")


def test_missing_chapter_costs_that_chapter(tmp_path):
    members = {name: text for name, text in EPUB.items() if name != "OPS/text/a.xhtml"}
    document = read_document(pack(tmp_path / "a.epub", members))
    assert [chunk.text for chunk in document.chunks] == ["Turn it."]
    assert ["OPS/text/a.xhtml could not" in warning for warning in document.warnings] == [True]


def test_drm_is_refused_but_hidden_fonts_are_not(tmp_path):
    def encrypting(name):
        listing = f'<encryption><CipherReference URI="{name}"/></encryption>'
        return pack(tmp_path / "a.epub", EPUB | {"META-INF/encryption.xml": listing})

    assert len(contents(encrypting("OPS/font.otf"))) == 2
    with pytest.raises(KBError, match=r"a\.epub is locked with DRM"):
        contents(encrypting("OPS/text/a.xhtml"))


def test_docx(tmp_path):
    cells = [["Model", "Lift"], ["small", "4 m"]]
    rows = ["".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in cells]
    box = f"<w:pict><w:txbxContent>{paragraph('Keep it dry.')}</w:txbxContent></w:pict>"
    body = [
        paragraph("Pumps", "Title"),
        paragraph("Priming 1", "TOC1"),
        paragraph("Priming", "H"),
        paragraph("Fill it.", after='<w:footnoteReference w:id="1"/>'),
        paragraph("pump --prime", "Code"),
        paragraph("pump --start", "Code"),
        paragraph("Sizes", "H"),
        "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>",
        paragraph("Mind this.", after=box),
    ]
    assert contents(pack(tmp_path / "a.docx", word_document("".join(body)))) == [
        ("Pumps > Priming", "Fill it.[1]\n\npump --prime\npump --start\n\n[1] Or by hand."),
        ("Pumps > Sizes", "Model\tLift\nsmall\t4 m\n\nMind this.\n\nKeep it dry."),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_docx_with_entities_is_refused(tmp_path, encoding):
    members = word_document(paragraph("&x;"), '<!DOCTYPE d [<!ENTITY x "ha">]>')
    path = pack(tmp_path / "a.docx", {name: xml.encode(encoding) for name, xml in members.items()})
    with pytest.raises(KBError, match="declares XML entities"):
        read_document(path)


@pytest.mark.parametrize(
    ("name", "members", "large"),
    [
        ("a.epub", EPUB, "OPS/book.opf"),
        ("a.docx", word_document(paragraph("Text.")), "word/document.xml"),
    ],
    ids=["epub", "docx"],
)
def test_unpacked_size_is_limited_even_if_understated(tmp_path, monkeypatch, name, members, large):
    monkeypatch.setattr(archives, "MAX_UNPACKED_MB", 1)
    padded = members[large] + " " * 2_000_000
    path = pack(tmp_path / name, members | {large: padded})
    with pytest.raises(KBError, match="unpacks to 2 MB of text, past the limit of 1 MB"):
        read_document(path)
    true, false = (struct.pack("<I", size) for size in (len(padded), len(members[large])))
    path.write_bytes(path.read_bytes().replace(true, false))
    with pytest.raises(KBError, match="is damaged"):
        read_document(path)
