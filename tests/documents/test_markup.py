import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.documents.files import read_document


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("markup")

    def read(name, text, **options):
        (folder / name).write_text(text, encoding="utf-8")
        document = read_document(folder / name, **options)
        return [(chunk.section, chunk.text) for chunk in document.chunks]

    return read


def test_html_keeps_the_text_and_drops_the_furniture(read):
    page = """<!doctype html><title>Site</title><style>p {}</style>
    <header>Shop</header><nav><a href="/">Home</a></nav>
    <main><h1>Pumps<a class="headerlink" href="#p">¶</a></h1>
    <h2>Contents</h2><div class="toc"><a href="#a">Priming</a></div>
    <h2>Priming</h2><script>track()</script><p hidden>Old.</p>
    <p>It holds 750<sup>1</sup> litres &amp; is <b>he</b>avy,
       so take care.<br>Then:<!-- note -->
    <ol start="3"><li>Fill it.<ul><li>slowly</ul><li><p>Start it.</ol>
    <pre>
if dry:
    <em>pump</em> --prime</pre>
    <p>水泵很
       旧。</p></main><footer>Imprint</footer></body></html>Last."""
    text = (
        "It holds 750¹ litres & is heavy, so take care.\nThen:\n\n"
        "3. Fill it.\n  - slowly\n4. Start it.\n\nif dry:\n    pump --prime\n\n水泵很旧。\n\nLast."
    )
    assert read("a.html", page) == [("Pumps > Priming", text)]


@pytest.mark.parametrize("sign", ["¶", "#", "§", "🔗"])
def test_a_headings_link_to_itself_is_no_part_of_it(read, sign):
    link = f'<a href="#priming">{sign}</a>'
    page = f"<h2>Priming {link}</h2><p>Press {link} twice.</p>"
    assert read("a.html", page) == [("Priming", f"Press {sign} twice.")]


def test_links_within_the_site_are_navigation_and_others_are_text(read):
    def links(base):
        return "<ul>" + "".join(f'<li><a href="{base}{x}">Pump {x}</a>' for x in "abcd") + "</ul>"

    assert read("a.html", "Text." + links("#")) == [(None, "Text.")]
    assert "- Pump d" in read("a.html", links("https://example.org/"))[0][1]


def test_menu_that_is_never_closed_does_not_take_the_page_with_it(read):
    text = " ".join(["The pump is old."] * 50)
    assert read("a.html", f"<body><nav><div></nav><p>{text}") == [(None, text)]


def test_html_table_with_spans(read):
    table = """<table><caption>Lifts</caption>
    <thead><tr><th rowspan=2>Maker<th colspan=2>Lift<tr><th>least<th>most</thead>
    <tr><td rowspan=2>Hale<td>1 m<td><p>4 m<p>or 5<tr><td><td>9 m</table>"""
    expected = "Lifts\n\nMaker\tLift least\tLift most\nHale\t1 m\t4 m or 5\nHale\t\t9 m"
    assert read("a.html", table) == [(None, expected)]


def test_table_used_for_layout_is_ordinary_text(read):
    page = "<table><tr><td>Side.<td><h1>Pumps</h1><p>One.<p>Two.</table>"
    assert read("a.html", page) == [(None, "Side."), ("Pumps", "One.\n\nTwo.")]


def test_entities_are_not_resolved(read, tmp_path):
    (tmp_path / "other.txt").write_text("Elsewhere")
    page = f"""<?xml version="1.0"?>
    <!DOCTYPE html [<!ENTITY x SYSTEM "{(tmp_path / "other.txt").as_uri()}">]>
    <html><head><title/></head><body><p>A &x; <![CDATA[1 < 2]]></p></body></html>"""
    assert read("a.xhtml", page)[0][1].endswith("A &x; 1 < 2")


TAGS = ["p", "div", "ul", "ol", "li", "table", "tr", "td", "th", "pre", "b", "br", "dl", "h2"]
TAGS += ["caption", "thead", "span", "td colspan=2", "td rowspan=2"]


@given(st.lists(st.sampled_from([f"<{end}{tag}>" for tag in TAGS for end in ("", "/")])))
def test_no_word_is_lost_in_any_tag_soup(read, tags):
    words = [f"w{i}x" for i in range(len(tags) + 1)]
    page = "".join(word + tag for word, tag in zip(words, [*tags, ""], strict=True))
    found = " ".join(f"{section} {text}" for section, text in read("a.html", page))
    assert [word for word in words if word not in found] == []


RST = """\
=====
Pumps
=====

.. contents::

.. a comment

Priming
-------

Call :py:func:`~prime` or see :ref:`the valve <valve>` on |name| [#]_::

    pump --prime

.. |name| replace:: *Hale*
.. [#] Or by hand.

#. Fill it.
#. Start it.

.. code-block:: sh
   :linenos:

   pump --start

.. note:: Keep it dry.

.. versionadded:: 2.0
   The **quiet** mode.

.. toctree::

   valves

Sizes
-----

+-------+---------+
| Model | Use     |
+=======+=========+
| small | ponds   |
|       | & tanks |
+-------+---------+

-p, --prime=N  Primes it.
"""


def test_rst(read):
    priming = (
        "Call prime or see the valve on Hale [1]:\n\npump --prime\n\n[1]\n\nOr by hand.\n\n"
        "1. Fill it.\n2. Start it.\n\npump --start\n\nNote:\n\nKeep it dry.\n\n"
        "versionadded 2.0\n\nThe quiet mode."
    )
    assert read("a.rst", RST) == [
        ("Pumps > Priming", priming),
        ("Pumps > Sizes", "Model\tUse\nsmall\tponds & tanks\n\n-p, --prime=N\nPrimes it."),
    ]


@pytest.mark.parametrize(
    "directive",
    [
        "include:: {}",
        "literalinclude:: {}",
        "raw:: html\n   :file: {}",
        "csv-table::\n   :file: {}",
    ],
)
def test_rst_includes_nothing(tmp_path, monkeypatch, directive):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docutils.conf").write_text("[general]\nfile_insertion_enabled: on")
    (tmp_path / "other.txt").write_text("Elsewhere")
    (tmp_path / "a.rst").write_text(f"Text.\n\n.. {directive.format('other.txt')}\n")
    document = read_document(tmp_path / "a.rst")
    assert [chunk.text for chunk in document.chunks] == ["Text."]
    assert ["not followed: other.txt" in warning for warning in document.warnings] == [True]


def test_rst_keeps_what_it_cannot_parse_and_an_endless_line(read):
    broken = "+---+\n| valve |\n+---+"
    assert "valve" in read("a.rst", broken)[0][1]
    line = " ".join(["The pump is old."] * 1000)
    assert " ".join(text for _, text in read("a.rst", line)) == line
