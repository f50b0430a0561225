import random
from pathlib import Path

import pytest

from kb_distill.documents.html import read_html, read_web_page
from kb_distill.text.decoding import decode


def text_of(page, **options):
    return "\n".join(part.text for part in read_html(page, Path("a.html"), **options))


def math(inside):
    return f"<math>{inside}</math>"


@pytest.mark.parametrize(
    "gone",
    [
        "<del>not</del>",
        "<strike><b>not</b></strike>",
        '<span style="TEXT-DECORATION: underline line-through red">not</span>',
        '<span style="text-decoration-line:line-through !important">not</span>',
        '<span class="line-through">not</span>',
        '<span class="c1 old">not</span>',
        '<span class="note">not</span>',
        '<span style="visibility:hidden">not</span>',
        '<span style="font-size:0px">not</span>',
        '<span style="mso-hide:all">not</span>',
        '<span hidden="true">not</span>',
        "n\u0336o\u0336t\u0336",
    ],
)
def test_text_that_is_not_in_force(gone):
    css = "<style>p .old, q { text-decoration: line-through } .note { display: none }</style>"
    assert text_of(f"{css}<p>Kites are {gone} sold.") == "Kites are sold."


@pytest.mark.parametrize(
    ("head", "attributes"),
    [
        ("<style>@media print { .a { display: none } }</style>", "class=a"),
        ("<style>.a { display: none } .open .a { display: block }</style>", "class=a"),
        ("<style>.a { display: none }</style><script>show('.a')</script>", "class=a"),
        ("<style>.a { display: none }</style>", "class=a style='display: block'"),
        ("<style>p{text-decoration:line-through} #b{text-decoration:none}</style>", "id=b"),
        ("<style>.a:hover, $$ { text-decoration: line-through }</style>", "class=a"),
        ("", "style='opacity: 0; transform: scale(2)'"),
        ("", "style='font-size: 0.9em'"),
        ("", "hidden=until-found"),
    ],
)
def test_text_that_only_seems_hidden(head, attributes):
    assert text_of(f"{head}<p {attributes}>Kites are sold.") == "Kites are sold."


def test_style_sheet_that_comes_with_the_page():
    assert text_of("<p>5 m<span class=up>2</span>", css=".up { vertical-align: super }") == "5 m²"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("10<sup>&minus;9</sup> s<sup>-1</sup>", "10⁻⁹ s⁻¹"),
        ("2<sup>n+1</sup>, 10<sup>2.5</sup>, 2<sup>k</sup>", "2^(n+1), 10^2.5, 2^k"),
        ("the 4<sup>th</sup> Kite<sup>®</sup><sup>[2]</sup>", "the 4th Kite®[2]"),
        ("CO<sub>2</sub>, 101<sub>2</sub>, 1<sup>3</sup>/<sub>4</sub>", "CO2, 101₂, 1³/₄"),
        (math("<mn>1</mn><mfrac><mn>3</mn><mn>4</mn></mfrac>"), "1 3/4"),
        ("2" + math("<mfrac><mn>1</mn><mn>3</mn></mfrac>"), "2 1/3"),
        (math("<mfrac><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><mn>2</mn></mfrac>"), "(a+b)/2"),
        (math("<msup><mn>10</mn><mrow><mo>-</mo> <mn>4</mn></mrow></msup>"), "10⁻⁴"),
        (math("<msubsup><mi>x</mi><mi>i</mi><mi>a</mi></msubsup>"), "x_i^a"),
        (math("<msqrt><mn>2</mn><mi>g</mi></msqrt><annotation>tex</annotation>"), "√(2g)"),
        (math("<mroot><mn>8</mn><mn>3</mn></mroot>"), "8^(1/3)"),
        (math("<mi>x</mi>") + "<span class=katex-html>x</span>", "x"),
        (f"<span style='display: none' class=mwe-math-mathml-a11y>{math('<mi>x</mi>')}", "x"),
        ("4 <font face=Symbol><b>m</b></font>m", "4 μm"),
        ("<span style=\"font-family: 'Symbol', serif\">³ 5 × \uf057</span>", "≥ 5 × Ω"),
        ("<span style='font-family: Segoe UI Symbol'>m</span>", "m"),
        ("½ µg", "½ µg"),
    ],
)
def test_quantities(written, read):
    assert text_of(f"<p>Take {written}") == f"Take {read}"


@pytest.mark.parametrize(
    ("cell", "read"),
    [
        ("<td><img src=a.png alt=Included>", "Included"),
        ("<td><img src=/img/green-tick.gif>", "✓"),
        ("<td><i class='fa fa-2x fa-check'></i>", "✓"),
        ("<td><span class='icon icon-times'></span>", "✗"),
        ("<td><svg><title>No</title><path/></svg>", "No"),
        ("<td><svg><use href='#check'/></svg>", "✓"),
        ("<td><span role=img aria-label=Yes></span>", "Yes"),
        ("<td><font face=Wingdings>ü</font>", "✓"),
        ("<td style='text-decoration: line-through'>7", ""),
        ("<td><img src=spacer.gif>", ""),
    ],
)
def test_cells_keep_their_meaning_and_place(cell, read):
    table = f"<table><tr><th>Kite<th>Tail<th>Price<tr><td>Box{cell}<td>9</table>"
    assert text_of(table) == f"Kite\tTail\tPrice\nBox\t{read}\t9"


def test_rows_that_start_late():
    table = "<table><tr><td><th>May<th>June<tr><td><td>1<td>2<tr><td aria-colindex=3>3</table>"
    assert text_of(table) == "\tMay\tJune\n\t1\t2\n\t\t3"


@pytest.mark.parametrize(
    "page",
    [
        "<button>Delivery</button><div style='display:none'>{}</div>",
        "<h3><button aria-controls=x>Delivery</button></h3><hr><div id=x hidden>{}</div>",
        "<a href=# onclick=\"flip('a1')\">Delivery</a><br><div id=a1 hidden>{}</div>",
        "<dl><dt>Delivery<dd style='display:none'>{}</dl>",
        "<style>.faq-a {{ display: none }}</style><p>Delivery<p class=faq-a>{}",
        "<button role=tab aria-controls=x>Delivery</button><p role=tabpanel id=x hidden>{}",
        "<details><summary>Delivery</summary>{}</details>",
    ],
)
def test_collapsed_answers_are_kept_under_their_titles(page):
    assert text_of(page.format("It takes a week.")).split("\n") == ["Delivery", "It takes a week."]


def test_menus_and_lone_buttons_are_left_out():
    page = """<button aria-controls=m>Open</button><ul id=m role=menu hidden><li>Log out</ul>
    <pre>kite up<button>Copy</button></pre>
    <p>Choose <button>Fly</button>, <input type=submit value=Land> or <img alt=Stop src=s.png>."""
    assert text_of(page) == "kite up\nChoose Fly, Land or Stop."


@pytest.mark.parametrize(
    ("lead", "kept"),
    [
        ("<p>We sell:</p>", True),
        ("<p>We sell the following kites.</p><div>", True),
        ("<ul><li>我们出售：", True),
        ("<p>On this page:</p>", False),
        ("<p>Contents:</p>", False),
        ("<p>We sell kites.</p>", False),
    ],
)
def test_links_that_a_sentence_introduces_are_text(lead, kept):
    links = "".join(f"<li><a href={x}.html>Kite {x}</a>" for x in "abcd")
    assert text_of(f"{lead}<ul>{links}<ul>{links}</ul></ul>").count("Kite d") == 2 * kept


def test_framed_pages_are_named():
    page = """<p>Prices:<iframe src="https://example.org/film.html"></iframe>
    <iframe src="prices.html"></iframe><!--#include virtual="/terms.inc" -->"""
    (warning,) = read_web_page(page, Path("a.html")).warnings
    assert "not followed: prices.html (line 2)" in warning and "/terms.inc" in warning
    assert "film" not in warning


def test_list_markers():
    page = "<ol type=A start=2><li>x</ol><ol type=i start=14><li>y<li data-label=5.1>z</ol>"
    assert text_of(page) == "B. x\nxiv. y\n5.1 z"


def test_prefixed_tags():
    page = """<x:html xmlns:x="http://www.w3.org/1999/xhtml"><x:style>p {}</x:style>
    <x:p>One<x:br/>kite<o:p></o:p>.</x:p><x:p>Two.</x:p></x:html>"""
    assert text_of(page) == "One\nkite.\nTwo."


@pytest.mark.parametrize(
    ("head", "text", "saved_as"),
    [
        ('<meta charset="iso-8859-2">', "Żółw", "iso-8859-2"),
        ('<meta http-equiv=Content-Type content="text/html; charset=koi8-r">', "Змей", "koi8-r"),
        ('<?xml version="1.0" encoding="Shift_JIS"?>', "凧", "shift_jis"),
        ('<meta charset="iso-8859-1">', "“½ µg”", "cp1252"),
        ('<meta charset="windows-1250">', "Żółw", "utf-8"),
        ('<meta charset="windows-1250">', "Żółw", "utf-16"),
        ('<meta charset="utf-8">', "café", "cp1252"),
        ('<meta charset="no-such">', "café", "utf-8"),
    ],
)
def test_declared_charset(head, text, saved_as):
    page = f"{head}<p>{text}</p>"
    assert decode(page.encode(saved_as), Path("a.html")) == page


def test_terminal_colours():
    assert decode(b"\x1b[1;32mok\x1b(B\x1b[m 3 kites\x1b[K", Path("a.txt")) == "ok 3 kites"


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_words_in_force_are_read(seed):
    rng, kept = random.Random(seed), []
    plain = ["div", "span", "b", "blockquote", "span style='color: red'", "ins"]
    void = ["del", "s", "span class=gone", "span hidden", "div style='display: none'"]

    def element(depth, in_force):
        tag = rng.choice(plain * 3 + void)
        in_force &= tag in plain
        word = f"w{rng.getrandbits(40)}"
        kept.extend([word] * in_force)
        inside = "".join(element(depth - 1, in_force) for _ in range(rng.randint(0, depth)))
        return f" <{tag}>{word} {inside}</{tag.split()[0]}> "

    body = "".join(element(3, True) for _ in range(5))
    assert text_of(f"<style>.gone {{ display: none }}</style><main>{body}").split() == kept
