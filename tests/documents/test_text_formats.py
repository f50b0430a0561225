import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb_distill.documents.chunking import cut_chunks
from kb_distill.documents.markdown import read_markdown
from kb_distill.documents.plain_text import read_plain_text


def read(reader, text, limit=1000):
    return [(chunk.section, chunk.text) for chunk in cut_chunks(reader(text), limit)]


def test_markdown_keeps_its_markup():
    body = "Use **care** &amp; [gloves](/g)\\.\n```sh\n# not a heading\n\nls\n```"
    assert read(read_markdown, f"# Pumps\n\n{body}\n") == [("Pumps", body)]


def test_markdown_headings_are_plain():
    text = 'Pumps\n=====\n## The `prime` *step*\\.<a name="x"></a>\nText.\n## Oil {#oil}\nMore.'
    assert read(read_markdown, text) == [
        ("Pumps > The prime step.", "Text."),
        ("Pumps > Oil", "More."),
    ]


def test_an_opening_rule_is_not_front_matter():
    text = "---\n\nFirst part.\n\n---\n\nSecond part."
    assert read(read_markdown, text) == [(None, text)]


def test_markdown_list_is_cut_between_items():
    items = [f"{i}. Open valve {i}. Wait.\n   Then close it." for i in range(1, 7)]
    pieces = [text for _, text in read(read_markdown, "\n".join(items), 100)]
    assert pieces == ["\n".join(items[i : i + 2]) for i in (0, 2, 4)]


def test_plain_text_headings():
    text = "Pumps\n=====\nIntro.\n\n1.1. Priming\n\n    Fill it.\n\nChapter 2. Valves\n\nTurn it."
    assert read(read_plain_text, text) == [
        ("Pumps", "Intro."),
        ("Pumps > 1.1. Priming", "Fill it."),
        ("Chapter 2. Valves", "Turn it."),
    ]


@pytest.mark.parametrize(
    "line", ["1. Open the valve", "2.5 litres of oil", "Chapter 3 explains why.", "# make all"]
)
def test_plain_text_that_only_looks_like_a_heading(line):
    text = f"{line}\n\nMore."
    assert read(read_plain_text, text) == [(None, text)]


@pytest.mark.parametrize("reader", [read_markdown, read_plain_text])
def test_long_table_repeats_its_header(reader):
    rows = [f"| pump {i} | {i} m |" for i in range(40)]
    pieces = read(reader, "\n".join(["| Model | Lift |", "| --- | --- |", *rows]), 200)
    assert len(pieces) > 2
    assert all(text.startswith("| Model | Lift |\n| --- | --- |\n| pump") for _, text in pieces)
    assert [row for _, text in pieces for row in text.split("\n")[2:]] == rows


def test_contents_are_left_out_but_a_packing_list_is_not():
    body = "\n\nChapter 1. Pumps\n\nA.\n\nChapter 2. Valves\n\nB.\n\nChapter 3. Oil\n\nC."
    contents = "Contents\n\n1. Pumps\n2. Valves\n3. Oil"
    assert [text for _, text in read(read_plain_text, contents + body)] == ["A.", "B.", "C."]
    packed = "Contents\n\n1 hose\n2 clips\n4 screws"
    assert read(read_plain_text, packed + body)[0] == (None, packed)


def test_chinese_chapters_need_no_blank_lines():
    text = "第一章 水泵\n　　它很旧。\n　　第二章说的是阀门，请看。\n第二章 阀门\n　　它很新。"
    assert read(read_plain_text, text) == [
        ("第一章 水泵", "它很旧。\n　　第二章说的是阀门，请看。"),
        ("第二章 阀门", "它很新。"),
    ]


PIECES = ["word", "End.", "run:", " ", "    ", "\n", "\n\n", "* ", "1) ", "```", "> ", "。"]
PIECES += ["[a]", "<pump>", "\t", "\f", "\u2028", "\xa0"]


@pytest.mark.parametrize("reader", [read_markdown, read_plain_text])
@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.integers(5, 100))
def test_chunks_are_slices_of_the_source_and_cover_it(reader, text, limit):
    pieces = [piece for _, piece in read(reader, text, limit)]
    assert all(piece in text and len(piece) <= 1.3 * limit for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


@pytest.mark.parametrize("reader", [read_markdown, read_plain_text])
@given(
    st.lists(st.sampled_from(["|a|b|\n", "|-|-|\n", "c\td\n", "\n", "End."])), st.integers(5, 40)
)
def test_tables_only_add_to_the_text(reader, pieces, limit):
    characters = iter("".join(text for _, text in read(reader, "".join(pieces), limit)))
    assert all(character in characters for character in "".join("".join(pieces).split()))
