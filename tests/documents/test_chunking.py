import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb_distill.core.chunk import Chunk, PageStart
from kb_distill.documents.chunking import STRETCH, cut_chunks, split_to_fit
from kb_distill.documents.parts import Block, Heading


def prose(count):
    """Fifty characters a sentence, with its space."""
    return " ".join(f"Sentence {i:03} is here to fill its share of a line." for i in range(count))


def texts(parts, limit=1000):
    return [chunk.text for chunk in cut_chunks(parts, limit)]


def on_page(number, offset=0):
    return PageStart(offset, number, None)


def test_page_at():
    chunk = Chunk("one two", None, (PageStart(0, 9, "i"), PageStart(4, 10, "1")))
    assert (chunk.page, chunk.page_end) == (9, 10)
    assert [chunk.page_at(offset).label for offset in (0, 3, 4, 99)] == ["i", "i", "1", "1"]
    unpaged = Chunk("one", None)
    assert unpaged.page is unpaged.page_end is unpaged.page_at(0) is None


def test_small_paragraphs_merge_within_a_section_only():
    parts = [Block("Zero."), Heading("A", 1), Block("One."), Block("Two.")]
    parts += [Heading("B", 2), Heading("C", 3), Block("Three."), Heading("D", 2), Block("Four.")]
    assert [(chunk.section, chunk.text) for chunk in cut_chunks(parts, 1000)] == [
        (None, "Zero."),
        ("A", "One.\n\nTwo."),
        ("B > C", "Three."),
        ("A > D", "Four."),
    ]


def test_heading_with_nothing_under_it_becomes_text():
    parts = [Heading("Closed on Mondays", 1), Heading("Prices", 1), Heading("Free", 2)]
    assert texts(parts) == ["Closed on Mondays", "Free"]


def test_slightly_long_paragraph_stays_whole_and_alone():
    assert texts([Block(prose(25)), Block("Next.")]) == [prose(25), "Next."]


def test_long_paragraph_is_split_evenly_on_sentences():
    pieces = texts([Block(prose(41))])
    assert " ".join(pieces) == prose(41)
    assert sorted(piece.count(".") for piece in pieces) == [13, 14, 14]


def test_lead_in_stays_with_its_command():
    command = "\n".join(["pump --prime --slowly"] * 25)
    pieces = texts([Block(prose(19) + " Then run:"), Block(command, "code")])
    assert pieces[-1].endswith(f"Then run:\n\n{command}")


def test_list_stays_with_its_lead_in():
    items = [Block(f"- {prose(2)}", "item", gap="\n") for _ in range(6)]
    pieces = texts([Block(prose(14)), Block("Do this:"), *items])
    assert [piece.count("- ") for piece in pieces] == [0, 6]
    assert pieces[1].startswith("Do this:")


def test_long_code_is_split_between_lines():
    lines = [f"    step({i}). Next(x)" for i in range(200)]
    assert "\n".join(texts([Block("\n".join(lines), "code")])).split("\n") == lines


def test_endless_word_is_split():
    pieces = texts([Block("x" * 5001)])
    assert "".join(pieces) == "x" * 5001
    assert all(500 <= len(piece) <= 1000 for piece in pieces)


def test_page_offsets_follow_the_cut():
    text = prose(40)
    block = Block(text, pages=(on_page(3), on_page(4, text.index("Sentence 030"))))
    first, second = cut_chunks([block], 1000)
    assert first.pages == (on_page(3),)
    assert second.pages == (on_page(3), on_page(4, second.text.index("Sentence 030")))


def test_pages_never_run_backwards_in_a_chunk():
    parts = [Block("Body.", pages=(on_page(2),)), Block("Footnote.", pages=(on_page(1),))]
    assert [(chunk.page, chunk.page_end) for chunk in cut_chunks(parts, 1000)] == [(2, 2), (1, 1)]


def test_chinese_is_cut_into_chunks_of_the_same_weight():
    sentence = "这台水泵把池塘里的水抽到山上的水箱里去。"
    assert texts([Block(sentence * 60)]) == [sentence * 20] * 3


def test_endless_chinese_sentence_is_cut_between_clauses():
    pieces = texts([Block("先打开阀门再等，" * 203)])
    assert len(pieces) == 5
    assert all(piece.endswith("，") for piece in pieces)


HEADER = "Model\tLift"
ROWS = [f"pump {i}\t{i} metres" for i in range(60)]


def rows_under_headers(pieces):
    assert len(pieces) > 2
    assert all(piece.startswith(HEADER + "\npump") for piece in pieces)
    return [row for piece in pieces for row in piece.split("\n")[1:]]


def test_long_table_repeats_its_header_and_keeps_its_pages():
    table = "\n".join([HEADER, *ROWS])
    block = Block(table, "table", pages=(on_page(1), on_page(2, table.index("pump 33"))))
    chunks = cut_chunks([block], 200)
    assert rows_under_headers([chunk.text for chunk in chunks]) == ROWS
    cited = [c.page_at(c.text.index(row)).page for row in ROWS for c in chunks if row in c.text]
    assert cited == [1] * 33 + [2] * 27


def test_split_to_fit_cuts_between_sentences_and_keeps_pages():
    text = prose(12)
    chunk = Chunk(text, "Care", (on_page(3), on_page(4, text.index("Sentence 007"))))
    assert split_to_fit(chunk, lambda piece: True) == [chunk]
    pieces = split_to_fit(chunk, lambda piece: len(piece.text) <= 320)
    assert [(piece.section, piece.text.count(".")) for piece in pieces] == [("Care", 6)] * 2
    assert pieces[1].pages == (on_page(3), on_page(4, pieces[1].text.index("Sentence 007")))


def test_split_to_fit_repeats_a_header():
    chunk = Chunk("\n".join([HEADER, *ROWS]), None)
    pieces = split_to_fit(chunk, lambda piece: len(piece.text) <= 300)
    assert rows_under_headers([piece.text for piece in pieces]) == ROWS


def test_split_to_fit_shortens_a_section_that_fills_the_window():
    def fits(piece):
        return len(piece.section or "") + len(piece.text) <= 200

    pieces = split_to_fit(Chunk(prose(4), "Why " * 60), fits)
    assert all(map(fits, pieces))
    assert " ".join(piece.text for piece in pieces) == prose(4)


@given(st.text("aaB .:\n。，水-", min_size=1, max_size=300).filter(str.strip), st.integers(1, 60))
def test_pieces_fit_and_lose_nothing(text, most):
    pieces = [x.text for x in split_to_fit(Chunk(text, None), lambda x: len(x.text) <= most)]
    assert all(len(piece) <= most for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.lists(
        st.builds(
            Block,
            st.text("aaB .:\n。，水-", max_size=200),
            st.sampled_from(["prose", "item", "code"]),
        ),
        max_size=8,
    ),
    st.integers(1, 80),
)
def test_nothing_is_lost_and_the_limit_holds(blocks, limit):
    pieces = texts(blocks, limit)
    assert all(piece.strip() and len(piece) <= limit * STRETCH for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join("".join(b.text for b in blocks).split())


@pytest.mark.parametrize(
    "reference", [" . . . . . . {}", ", {}", ", {}, 40-42", ": Node. (line {})"]
)
def test_a_books_index_is_left_out(reference):
    terms = ["Arrays", "Binary files", "CSV", "dBase", "Encodings", "Excel", "SPSS", "Stata"]
    entries = "\n".join(term + reference.format(n + 3) for n, term in enumerate(terms))
    for title, text, kept in [
        ("D Concept index", entries, False),
        ("Prices", entries, True),
        ("Price index", "\n".join(reversed(entries.split("\n"))), True),
        ("Index vectors", "An index picks items 1, 2 and 3 of a vector.", True),
    ]:
        assert bool(cut_chunks([Heading(title, 1), Block(text)], 1000)) == kept


def test_a_chunk_knows_its_headings_and_its_code():
    headings = [Heading(name, level) for level, name in enumerate("ABC")]
    (chunk,) = cut_chunks([*headings, Block("Run:"), Block("a\n\nb", "code"), Block("Done.")], 99)
    assert (chunk.section, chunk.headings, chunk.code) == ("B > C", ("A", "B", "C"), ((2, 4),))
    pieces = split_to_fit(chunk, lambda piece: len(piece.text) < 12)
    assert (pieces[0].headings, pieces[0].code) == (chunk.headings, ((2, 4),))
