import random
from zipfile import ZipFile

import pytest

from kb_distill.core.errors import KBError
from kb_distill.documents.files import read_document
from kb_distill.documents.office.numerals import numeral

OOXML = "http://schemas.openxmlformats.org"
RELATED = f"{OOXML}/officeDocument/2006/relationships"
ODF = "urn:oasis:names:tc:opendocument:xmlns"
NAMES = " ".join(
    f'xmlns:{prefix}="{name}"'
    for prefix, name in {
        "w": f"{OOXML}/wordprocessingml/2006/main",
        "m": f"{OOXML}/officeDocument/2006/math",
        "a": f"{OOXML}/drawingml/2006/main",
        "p": f"{OOXML}/presentationml/2006/main",
        "dgm": f"{OOXML}/drawingml/2006/diagram",
        "r": RELATED,
        "v": "urn:schemas-microsoft-com:vml",
        "draw": f"{ODF}:drawing:1.0",
        **{name: f"{ODF}:{name}:1.0" for name in ("office", "text", "style", "manifest")},
    }.items()
)


def part(tag, content, more=""):
    return f"<{tag} {NAMES} {more}>{content}</{tag}>"


def links(kind, *targets):
    entries = "".join(
        f'<Relationship Id="r{n}" Type="{RELATED}/{kind}" Target="{target}"/>'
        for n, target in enumerate(targets)
    )
    return f'<Relationships xmlns="{OOXML}/package/2006/relationships">{entries}</Relationships>'


@pytest.fixture
def read(tmp_path):
    """Each chunk as `section: text`, and then each warning."""

    def read(name, content):
        if isinstance(content, dict):
            with ZipFile(tmp_path / name, "w") as archive:
                for member, xml in content.items():
                    archive.writestr(member, xml)
        else:
            (tmp_path / name).write_bytes(content)
        document = read_document(tmp_path / name)
        texts = [f"{c.section}: {c.text}" if c.section else c.text for c in document.chunks]
        return texts + [
            warning.removeprefix(f"{tmp_path / name} ") for warning in document.warnings
        ]

    return read


def w(name, value):
    return f'<w:{name} w:val="{value}"/>'


def run(text, settings=""):
    content = text if text.startswith("<") else f"<w:t>{text}</w:t>"
    return f"<w:r><w:rPr>{settings}</w:rPr>{content}</w:r>"


def paragraph(*runs, settings=""):
    content = "".join(r if r.startswith("<") else run(r) for r in runs)
    return f"<w:p><w:pPr>{settings}</w:pPr>{content}</w:p>"


def style(key, content):
    return f'<w:style w:styleId="{key}">{content}</w:style>'


def field(code, data=""):
    begin = run(f'<w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar>')
    return (
        begin + run(f"<w:instrText>{code}</w:instrText>") + run('<w:fldChar w:fldCharType="end"/>')
    )


def word(*body, styles="", numbering=""):
    return {
        "word/document.xml": part("w:document", f"<w:body>{''.join(body)}</w:body>"),
        "word/styles.xml": part("w:styles", styles),
        "word/stylesWithEffects.xml": part("w:styles", styles),
        "word/numbering.xml": part("w:numbering", numbering),
    }


def numbering(*levels, lists=("",)):
    defined = "".join(
        f'<w:lvl w:ilvl="{n}">{w("start", start)}{w("numFmt", kind)}{w("lvlText", text)}</w:lvl>'
        for n, (start, kind, text) in enumerate(levels)
    )
    return f'<w:abstractNum w:abstractNumId="0">{defined}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{n}">{w("abstractNumId", 0)}{override}</w:num>'
        for n, override in enumerate(lists, 1)
    )


def numbered(level=0, key=1):
    return f"<w:numPr>{w('ilvl', level)}{w('numId', key)}</w:numPr>"


RAISED = w("vertAlign", "superscript")
STYLES = (
    style("Note", "<w:rPr><w:vanish/></w:rPr>")
    + style("Aside", w("basedOn", "Note"))
    + style("Greek", '<w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr>')
    + style("Loop", w("basedOn", "Loop"))
    + "<w:style/>"
)
GUIDE = f"<w:ruby><w:rt>{run('shuǐ')}</w:rt><w:rubyBase>{run('水')}</w:rubyBase></w:ruby>"
FRACTION = "<m:f><m:num><m:r><m:t>a</m:t></m:r></m:num><m:den><m:r><m:t>b</m:t></m:r></m:den></m:f>"


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([run("not ", "<w:dstrike/>"), "open"], "open"),
        ([run("open", w("strike", 0)), run(" late", w("strike", 0) + "<w:vanish/>")], "open"),
        (["open", run(" late", w("rStyle", "Aside"))], "open"),
        ([run("open", w("rStyle", "Aside") + w("vanish", "false"))], "open"),
        ([f"<w:del>{run('shut')}</w:del><w:ins>{run('open')}</w:ins>"], "open"),
        ([run("open", w("rStyle", "Loop"))], "open"),
        (["10", run("-", RAISED), run("12", RAISED)], "10⁻¹²"),
        (["4 ", run("W", w("rStyle", "Greek") + '<w:rFonts w:hint="eastAsia"/>')], "4 Ω"),
        ([run('<w:sym w:font="Wingdings" w:char="F0FC"/>')], "✓"),
        ([run("<w:t>3</w:t><w:noBreakHyphen/><w:t>5</w:t>")], "3-5"),
        (["See ", f'<w:fldSimple w:instr="REF a">{run("Annex 2")}</w:fldSimple>'], "See Annex 2"),
        ([field("FORMCHECKBOX", "<w:checkBox><w:checked/></w:checkBox>"), "Paid"], "☒ Paid"),
        ([field(r'SYMBOL 177 \f "Symbol"'), "2"], "±2"),
        ([run(f"<w:t>用</w:t>{GUIDE}<w:t>泵</w:t>")], "用水泵"),
        ([field(r"EQ \* jc2 \o\ad(\s\up 9(shuǐ),水)"), "泵"], "水泵"),
        ([run('<w:pict><v:shape><v:textpath string="Sale"/></v:shape></w:pict>')], "Sale"),
        ([f"<m:oMath>{FRACTION}</m:oMath>"], r"$\frac{a}{b}$"),
    ],
)
def test_word_runs_read_as_word_shows_them(read, runs, expected):
    assert read("a.docx", word(paragraph(*runs), styles=STYLES)) == [expected]


def test_word_headings(read):
    styles = (
        style("T", w("name", "Title"))
        + style("S", w("name", "Subtitle") + w("basedOn", "T"))
        + style("Part", f"<w:pPr>{w('outlineLvl', 0)}{numbered()}</w:pPr>")
        + style("Own", w("basedOn", "Part"))
    )
    clause = "The hirer shall return the pump clean and dry, and within seven days of its use."
    body = [("T", "Hire"), ("S", "Terms"), ("Own", "Fees"), ("", "Ten."), ("Part", clause)]
    paragraphs = [paragraph(text, settings=w("pStyle", key)) for key, text in body]
    document = word(*paragraphs, styles=styles, numbering=numbering((1, "upperRoman", "Part %1")))
    assert read("a.docx", document) == [
        "Hire: Terms",
        f"Hire > Part I Fees: Ten.\n\nPart II {clause}",
    ]


@pytest.mark.parametrize("seed", range(10))
def test_clause_numbers_count_on_through_any_interruption(read, seed):
    pick = random.Random(seed)
    levels = numbering((3, "decimal", "%1."), (1, "decimal", "%1.%2"), (1, "lowerLetter", "(%3)"))
    body, expected, counts, level = [], [], [2, 0, 0], -1
    for _ in range(25):
        level = pick.randint(0, min(2, level + 1))
        kind = pick.choice(["clause"] * 4 + ["aside", "struck", "hidden"]) if level else "clause"
        if kind == "aside":
            body.append(paragraph("Aside"))
            expected.append("Aside")
        elif kind == "hidden":
            settings = numbered(level) + "<w:rPr><w:vanish/></w:rPr>"
            body.append(paragraph(run("Gone", "<w:vanish/>"), settings=settings))
        else:
            counts = [*counts[:level], counts[level] + 1, 0, 0][:3]
            text = run("Clause", "<w:strike/>" * (kind == "struck"))
            body.append(paragraph(text, settings=numbered(level)))
            labels = [f"{counts[0]}.", f"{counts[0]}.{counts[1]}", f"({chr(96 + counts[2])})"]
            expected += [f"{labels[level]} Clause"] * (kind == "clause")
        level -= kind in ("aside", "hidden")
    lines = "\n".join(read("a.docx", word(*body, numbering=levels))).split("\n")
    assert [line.strip() for line in lines if line] == expected


def test_a_restart_holds_for_the_items_that_follow_it_by_style(read):
    restart = f'<w:lvlOverride w:ilvl="0">{w("startOverride", 1)}</w:lvlOverride>'
    levels = numbering((1, "chineseCountingThousand", "第%1条"), lists=("", restart))
    step = w("pStyle", "Step")
    body = [paragraph("甲", settings=s) for s in (step, step, step + numbered(0, 2), step)]
    document = word(*body, styles=style("Step", f"<w:pPr>{numbered()}</w:pPr>"), numbering=levels)
    assert read("a.docx", document)[0].split()[::2] == ["第一条", "第二条", "第一条", "第二条"]


def test_numerals():
    chinese = [numeral(n, "chineseCounting") for n in (10, 14, 20, 105, 110)]
    assert chinese == ["十", "十四", "二十", "一百零五", "一百一十"]
    kinds = [(49, "lowerRoman"), (28, "upperLetter"), (12, "ordinal"), (7, "decimalZero")]
    assert [numeral(*kind) for kind in kinds] == ["xlix", "BB", "12th", "07"]


def test_word_rows_that_start_late_repeat_or_are_deleted(read):
    def row(*cells, settings=""):
        content = "".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in cells)
        return f"<w:tr><w:trPr>{settings}</w:trPr>{content}</w:tr>"

    rows = [
        row("Pump", "Lift"),
        f"<w:sdt><w:sdtPr/><w:sdtContent>{row('small', '4')}</w:sdtContent></w:sdt>",
        row("old", "5", settings="<w:del/>"),
        row("6", settings=w("gridBefore", 1)),
    ]
    assert read("a.docx", word(f"<w:tbl>{''.join(rows)}</w:tbl>")) == ["Pump\tLift\nsmall\t4\n\t6"]


def test_smartart_is_read_and_what_is_lost_is_placed(read):
    drawing = run('<w:drawing><dgm:relIds r:dm="r0"/></w:drawing>')
    point = "<dgm:pt><dgm:t><a:p><a:r><a:t>Prime</a:t></a:r></a:p></dgm:t></dgm:pt>"
    document = word(paragraph(drawing), paragraph("The annex follows."), "<w:altChunk/>") | {
        "word/_rels/document.xml.rels": links("diagramData", "d.xml"),
        "word/d.xml": part("dgm:dataModel", f"<dgm:ptLst>{point}</dgm:ptLst>"),
        "word/footnotes.xml": "<cut",
        "customXml/item1.xml": "",
    }
    text, damage, loss = read("a.docx", document)
    assert text == "- Prime\n\nThe annex follows."
    assert damage.startswith("is damaged: word/footnotes.xml could not")
    assert 'near "The annex follows."' in loss


def test_slides(read):
    def shape(*runs, kind="", more=""):
        text = "".join(f"<a:r><a:rPr {settings}/><a:t>{t}</a:t></a:r>" for t, settings in runs)
        about = f"<p:nvSpPr><p:cNvPr {more}/><p:nvPr>{kind}</p:nvPr></p:nvSpPr>"
        return f"<p:sp>{about}<p:txBody><a:p>{text}</a:p></p:txBody></p:sp>"

    def slide(*shapes, more=""):
        return part("p:sld", f"<p:cSld><p:spTree>{''.join(shapes)}</p:spTree></p:cSld>", more)

    area = shape(("9 ", 'strike="sngStrike"'), ("4 m", 'baseline="0"'), ("2", 'baseline="30000"'))
    order = "".join(f'<p:sldId id="{n + 256}" r:id="r{n}"/>' for n in range(4))
    deck = {
        "ppt/presentation.xml": part("p:presentation", f"<p:sldIdLst>{order}</p:sldIdLst>"),
        "ppt/_rels/presentation.xml.rels": links("slide", "c.xml", "b.xml", "/ppt/a.xml", "x.xml"),
        "ppt/c.xml": slide(area, shape(("Pond", ""), kind='<p:ph type="title"/>')),
        "ppt/b.xml": slide(shape(("Old prices", "")), more='show="0"'),
        "ppt/a.xml": slide(shape(("Thanks", "")), shape(("Draft", ""), more='hidden="1"')),
    }
    *texts, warning = read("a.pptx", deck)
    assert texts == ["Pond: 4 m²", "Slide 3: Thanks"]
    assert "ppt/x.xml could not be read" in warning


def sheet_part(tag, content):
    return part(tag, content, f'xmlns="{OOXML}/spreadsheetml/2006/main"')


def text(words):
    return f'<c t="inlineStr"><is><t>{words}</t></is></c>'


def test_sheets(read):
    def value(number, more=""):
        return f"<c {more}><v>{number}</v></c>"

    rows = [
        ("", text("Price list")),
        ("", text("Pump") + text("From") + text("Off")),
        ("", value(0, 't="s"') + value(45292, 's="1"') + value(0.25, 's="2"')),
        ('hidden="1"', text("secret") + value(1)),
        ('hidden="1" outlineLevel="1"', text("folded") + value(2, 's="3"') + value(3)),
        ("", text("sum") + '<c r="B6"><f>1+1</f><v/></c>' + value(5)),
    ]
    data = "".join(f'<row r="{n}" {more}>{cells}</row>' for n, (more, cells) in enumerate(rows, 1))
    formats = '<xf/><xf numFmtId="164"/><xf numFmtId="9"/><xf fontId="1"/>'
    tabs = '<sheet name="Hire" r:id="r0"/><sheet name="Costs" state="hidden" r:id="r1"/>'
    workbook = {
        "xl/workbook.xml": sheet_part("workbook", f"<sheets>{tabs}</sheets>"),
        "xl/_rels/workbook.xml.rels": links("worksheet", "a.xml", "a.xml"),
        "xl/a.xml": sheet_part("worksheet", f"<sheetData>{data}</sheetData>"),
        "xl/sharedStrings.xml": sheet_part(
            "sst",
            "<si><r><rPr><strike/></rPr><t>3 m</t></r><r><t>2 m</t></r>"
            '<r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r></si>',
        ),
        "xl/styles.xml": sheet_part(
            "styleSheet",
            '<numFmts><numFmt numFmtId="164" formatCode="yyyy-mm-dd"/></numFmts>'
            f"<fonts><font/><font><strike/></font></fonts><cellXfs>{formats}</cellXfs>",
        ),
    }
    table, warning = read("a.xlsx", workbook)
    rows = "Pump\tFrom\tOff\n2 m³\t2024-01-01\t25%\nfolded\t\t3\nsum\t\t5"
    assert table == f"Hire: Price list\n\n{rows}"
    assert "without a saved result: Hire!B6" in warning


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (["", "Net", "Gross"], "Item\tCost Net\tCost Gross"),
        (["Hose", "1", "2"], "Item\tCost\tCost"),
    ],
)
def test_a_merged_header_takes_in_the_next_row_unless_that_is_an_item(read, second, expected):
    rows = [["Item", "Cost", ""], second, ["Pump", "5", "6"]]
    data = "".join(f"<row>{''.join(map(text, row))}</row>" for row in rows)
    merged = '<mergeCells><mergeCell ref="B1:C1"/></mergeCells>'
    workbook = {
        "xl/workbook.xml": sheet_part("workbook", '<sheets><sheet name="A" r:id="r0"/></sheets>'),
        "xl/_rels/workbook.xml.rels": links("worksheet", "a.xml"),
        "xl/a.xml": sheet_part("worksheet", f"<sheetData>{data}</sheetData>{merged}"),
    }
    assert read("a.xlsx", workbook)[0].split("\n")[0] == f"A: {expected}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("separator", "first"), [(",", ""), (";", "sep=;\r\n"), ("\t", "\r\n")])
def test_csv_as_spreadsheets_save_it(read, encoding, separator, first):
    rows = [["Cafés", ""], ["", ""], ["Name", "Price"], ['"Crème\nbrûlée"', '"4,50 €"']]
    saved = first + "".join(separator.join(row) + "\r\n" for row in rows)
    assert read("a.csv", saved.encode(encoding)) == ["Cafés\n\nName\tPrice\nCrème brûlée\t4,50 €"]


def test_every_chunk_of_a_long_csv_has_its_header(read):
    rows = [f"pump {n},{n} m,2,pond" for n in range(300)]
    chunks = read("a.csv", "\n".join(["As of,May,,", ",,,", "Model,Lift,Bore,Use", *rows]).encode())
    assert all("Model\tLift\tBore\tUse\npump" in chunk for chunk in chunks[1:])
    assert sum(chunk.count("pump") for chunk in chunks) == 300


def test_opendocument(read):
    looks = {
        "up": 'style:text-position="super 58%"',
        "flat": 'style:text-position="0% 100%"',
        "out": 'style:text-line-through-style="solid"',
        "hid": 'text:display="none"',
        "sym": 'style:font-name="Symbol"',
    }
    styles = "".join(
        f'<style:style style:family="text" style:name="{name}">'
        f"<style:text-properties {look}/></style:style>"
        for name, look in looks.items()
    )
    styles += '<style:style style:family="paragraph" style:name="Title"/>'
    spans = [("out", "9"), ("flat", "4 "), ("sym", "m"), ("flat", "m"), ("up", "2"), ("hid", "?")]
    line = "".join(f'<text:span text:style-name="{s}">{text}</text:span>' for s, text in spans)
    body = (
        '<text:p text:style-name="Title">Seals</text:p>'
        "<text:table-of-content><text:index-body><text:p>Gap 1</text:p></text:index-body>"
        f'</text:table-of-content><text:h text:outline-level="1">Gap</text:h><text:p>{line}'
        "<office:annotation><text:p>Check</text:p></office:annotation> wide.</text:p>"
        '<text:section text:display="none"><text:p>Old</text:p></text:section>'
        "<draw:custom-shape><text:p>Mind it.</text:p></draw:custom-shape>"
        '<text:p><draw:frame draw:name="Chart 1"><draw:object/></draw:frame></text:p>'
    )
    content = (
        f"<office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:text>{body}</office:text></office:body>"
    )
    members = {"content.xml": part("office:document-content", content)}
    text, warning = read("a.odt", members)
    assert text == "Seals > Gap: 4 μm² wide.\n\nMind it."
    assert "left out: Chart 1" in warning
    manifest = part("manifest:manifest", "<manifest:encryption-data/>")
    with pytest.raises(KBError, match="password-protected"):
        read("a.odt", {"content.xml": "\x01\x02", "META-INF/manifest.xml": manifest})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (rb"{\b Pets} {\i are} {\strike not }{\v never }{\deleted un}welcome", "Pets are welcome"),
        (rb"10\super\f0 -6\nosupersub  bar, 4 m{\up6 2}", "10⁻⁶ bar, 4 m²"),
        (rb"7 \f1 m\f0 g {\f1\u-3917\'b3} 5, C:\\bin\\v", r"7 μg ≥ 5, C:\bin\v"),
        (rb'7 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f1\fs24}}g', "7 μg"),
        (rb"caf\'e9 {\f2\'cb\'ae}{\pict\bin3 \b}}!", "café 水!"),
        (rb"Paid {\f3\u-3844\'fc}, due {\f3\'fb}", "Paid ✓, due ✗"),
        (rb"{\stylesheet{\s1\snext0 Heading 1;}}\s1 Fees\par\pard Ten", "Fees: Ten"),
    ],
)
def test_rtf(read, body, expected):
    fonts = (
        rb"{\f0\froman Times;}{\f1\froman\fcharset2{\*\panose 05}Symbol;}{\f2\fcharset134 Song;}"
    )
    fonts += rb"{\f3\fnil\fprq2 Wingdings;}"
    assert read("a.rtf", rb"{\rtf1\ansi{\fonttbl%s}%s\par}" % (fonts, body)) == [expected]
