"""Masking of cells by their headings, in one chunk and through a knowledge base."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.core.chunk import Chunk
from kb_distill.privacy.masking import Masker
from kb_distill.store import Labelling, NewPair, Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching.labelling import drop_outdated
from kb_distill.text.prompting import Prompts

MASKER = Masker("a secret")
PERSONAL = {
    "Work phone": ["5550141", "555-0142"],
    "**Tel. (home)**": ["01234567", "555 0143"],
    "手机号码": ["62751234", "62755678"],
    "Passport no.": ["C01X00T47", "k7654321"],
    "SSN": ["078051120", "078 05 1121"],
    "Card number": ["1234567890123456", "6543 2109 8765 4321"],
    "Password": ["swordfish", "Wr3n!nest"],
    "PIN": ["4821", "90417"],
    "API key": ["0f3a9c1e5b7d2468", "b7d2468ace013579"],
    "Date of birth": ["14/03/1985", "1979-11-02"],
    "Home address": ["Kauppakatu 7", "9 The Maltings"],
}
HARMLESS = {
    "Salary": ["5550999", "2345678"],
    "Started": ["01/02/2019", "2020-06-30"],
    "Password policy": ["strict", "Level2"],
    "Phone model": ["A1234567", "7654321"],
    "IP address": ["10.0.0.1", "fe80::1"],
    "Password set": ["yes", "no"],
}


def drawn(rows):
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "| --- " * len(rows[0]) + "|", *lines[1:]])


LAYOUTS = [
    drawn,
    lambda rows: "\n".join(map("\t".join, rows)),
    lambda rows: "Staff\t2024\n" + "\n".join(map("\t".join, rows)),
    lambda rows: "\n".join(map(" | ".join, rows)),
    lambda rows: "\n".join("".join(f"{cell:<22}" for cell in row).rstrip() for row in rows),
    lambda rows: "\n".join(",".join(f'"{cell}"' for cell in row) for row in rows),
    lambda rows: "\n".join(map(";".join, rows)),
]


def found(text):
    return {r.original for r in MASKER.replacements(text)}


@given(st.permutations([*PERSONAL, *HARMLESS]), st.integers(1, 17), st.sampled_from(LAYOUTS))
def test_a_heading_labels_its_column_in_any_order_and_layout(headings, width, layout):
    columns = [[heading, *(PERSONAL | HARMLESS)[heading]] for heading in headings[:width]]
    columns.insert(0, ["Name", "Ida Marsh", "Jo Reed"])
    wanted = {cell for heading in headings[:width] for cell in PERSONAL.get(heading, ())}
    assert found(layout(list(zip(*columns, strict=True)))) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Name\tIda\nPassword\tswordfish\nRole\tCook", {"swordfish"}),
        ("\tIda\tJo\nPhone\t5550141\t5550142\nPay\t5550999\t1234567", {"5550141", "5550142"}),
        ("Name\tPhone\nIda\t5550141\nKitchen\nJo\t5550142", {"5550141", "5550142"}),
        ("Name\tPhone / fax\nIda\t90417\nJo\t555.0142", {"90417", "555.0142"}),
        ("Name   Pay       Phone\nIda              5550141\nJo     5550999", {"5550141"}),
        ("Name\tRole\tPassword\nIda\t\t********\nJo\tCook\tn/a\nAl\tCook\tПароль", set()),
        ("Option\tMeaning\npassword\tThe user's password\nipv6_only\tA switch", set()),
        ("User\tPassword\nida\twrens\n\nItem\tColour\nhull\tochre", {"wrens"}),
    ],
)
def test_untidy_tables(text, wanted):
    assert found(text) == wanted


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path, create=True)
    store.update(labeller="teacher")
    return store


def test_headings_reach_the_chunks_that_were_cut_off_from_them(store, tmp_path):
    texts = ["Staff\nName   Password\nIda    wrens", "Jo     herons", "Al     plovers"]
    chunks = [*(Chunk(text, "Staff") for text in texts), Chunk("Hull   ochre", "Paint")]
    store.put_document(str(tmp_path / "a.txt"), "", [*chunks, Chunk("5550141", "Phone")], "")
    corpus = MaskedCorpus(store)
    masked = " ".join(corpus.chunk(chunk.id).text for chunk in store.chunks())
    assert {"wrens", "herons", "plovers", "5550141", "ochre"} & {*masked.split()} == {"ochre"}
    # As a teacher behind a URL is shown it, for a question.
    source = corpus.masker.source([Chunk("Al     plovers", "Staff")])
    assert corpus.masker.mask("Al     plovers", source=source) in masked


def test_pairs_from_before_a_rule_are_masked_at_once_and_then_written_again(store, tmp_path):
    chunks = [Chunk("Name\tPhone\nIda\t5550141", None), Chunk("The hull is ochre.", None)]
    store.put_document(str(tmp_path / "a.txt"), "", chunks, "")
    for chunk, answer in zip(store.chunks(), ["5550141", "ochre"], strict=True):
        unmasked = Labelling(chunk.id, "", "train", {}, "", seen=chunk.digest)
        store.put_labelling(unmasked, [NewPair("fact", "What is it?", answer)])
    corpus = MaskedCorpus(store)
    pair = corpus.pairs()[0]
    assert pair.answer == corpus.chunk(pair.chunk).text[-7:] != "5550141"
    drop_outdated(store, corpus, Prompts())
    assert [pair.answer for pair in store.pairs()] == ["ochre"]
