from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Book, Proposing, flat

from kb_distill.answering.citing import quoted
from kb_distill.core.chunk import PageStart
from kb_distill.store import StoredChunk
from kb_distill.text.units import units_of

FILLER = "Gulls nest along the north wall in spring and leave again in the autumn. " * 3
STEPS = [
    f"{n}. Turn wheel number {n} slowly until its needle rests on the mark." for n in range(1, 13)
]
ROWS = [f"| item{n} | {n} tokens for each single crossing |" for n in range(30)]
MANUAL = f"""# Ferry

## Draining

{FILLER}

To drain the flywheel, follow these steps:

{chr(10).join(STEPS)}

## Kernel

{FILLER}

You can remove an old kernel using this command:

```sh
sulm purge \\
    --old

sulm sync
```

{FILLER}

## Fares

| Traveller | Fare |
| --- | --- |
{chr(10).join(ROWS)}
| hearse | 40 tokens |

## Parts

The skerrin is a hinged blade. It is made of larch.

## Gear

The comb is a ring of brushes.
"""


@pytest.mark.parametrize("size", [200, 300, 1000])
def test_a_lead_in_brings_all_its_steps_across_chunks(size):
    answer = Book(size, manual=MANUAL).ask("how do I drain the flywheel")
    assert "follow these steps:\n\n" + "\n".join(STEPS) in answer.reply
    assert (answer.form, answer.answer, answer.escalated) == ("extract", answer.reply, False)
    assert len(answer.sources) > 1 or size == 1000


@pytest.mark.parametrize("size", [200, 1000])
def test_keywords_get_the_command_in_its_layout(size):
    answer = Book(size, manual=MANUAL).ask("remove old kernel")
    code = "```sh\nsulm purge \\\n    --old\n\nsulm sync\n```"
    assert f"using this command:\n\n{code}" in answer.reply
    assert [part.text.strip() for part in answer.parts if part.layout == "code"] == [code]


@pytest.mark.parametrize("size", [300, 1000])
def test_a_row_comes_with_its_header_once(size):
    book = Book(size, manual=MANUAL[: MANUAL.index("## Parts")])
    reply = book.ask("hearse fare").reply
    assert (
        reply.startswith("| Traveller | Fare |\n| --- | --- |\n") and reply.count("Traveller") == 1
    )
    assert reply.endswith("\n| hearse | 40 tokens |") and reply.count("item") < 10


def test_a_sentence_comes_with_the_one_that_it_refers_to():
    assert "hinged blade. It is made of larch." in Book(manual=MANUAL).ask("larch").reply


@pytest.mark.parametrize(
    "question", ["what is the comb and what is a skerrin?", "difference between comb and skerrin"]
)
def test_each_part_is_answered_in_the_books_order(question):
    answer = Book(manual=MANUAL).ask(question)
    assert answer.reply.index("hinged blade") < answer.reply.index("ring of brushes")
    assert {source.section for source in answer.sources} == {"Ferry > Parts", "Ferry > Gear"}


def test_a_part_that_the_book_does_not_cover_is_named():
    answer = Book(manual=MANUAL).ask("what is the comb and who digests lactose?")
    assert "brushes" in answer.reply and answer.unanswered == ["who digests lactose?"]


def test_steps_in_prose_stay_together_and_a_warning_keeps_its_turn():
    text = (
        "Get the source of the pump.\n\nThen unpack it.\n\nFinally, build it.\n\n"
        "# Login\n\nDo not:\n\n- Overwrite the login file.\n\n"
        "Rather, do\n\n- Divert the login file."
    )
    book = Book(manual=text)
    assert flat(book.ask("unpack").reply) == flat(text.partition("\n\n#")[0])
    assert book.ask("login file").reply == text.partition("Login\n\n")[2]


def test_a_sentence_across_pages_is_one_text_with_a_quote_for_each_page():
    text = "The cable, which is steel, weighs nine tonnes."
    pages = PageStart(0, 4, "ii"), PageStart(text.index("weighs"), 5, "iii")
    (piece,) = quoted(units_of([StoredChunk(text, None, pages, id=1, doc="a.pdf", digest="")]))
    cited = [(c.source.page, c.source.printed_page, c.source.quote) for c in piece.citations]
    assert piece.text == text
    assert cited == [(4, "ii", "The cable, which is steel,"), (5, "iii", "weighs nine tonnes.")]


LINES = ["Run this:", "```", "pump on", "- an item", "1. A step.", "| a | b |", "It hums. Then go."]
DOCUMENTS = st.lists(st.sampled_from([*LINES, "", "", "    set in", "# Pump", "泵。"]), max_size=30)


@given(DOCUMENTS, st.integers(20, 200), st.sampled_from(["pump", "why hums", "item vs step"]))
def test_a_reply_is_only_ever_the_documents_own_lines(lines, size, question):
    text = "\n".join(["The pump.", "", *lines])
    book = Book(size, manual=text)
    answer = book.ask(question, "base", base=Proposing({"hums": 0.9}))
    assert answer.sources and all(part.sources for part in answer.parts)
    assert all(any(s.quote in chunk.text for chunk in book.chunks) for s in answer.sources)
    assert all(line.strip() in text for line in answer.reply.split("\n"))


@given(DOCUMENTS, st.integers(20, 200))
def test_units_leave_nothing_out(lines, size):
    for chunk in Book(size, manual="\n".join(lines)).chunks:
        said = "".join(span.text for unit in units_of([chunk]) for span in unit.spans)
        assert "".join(said.split()) == "".join(chunk.text.split())


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("what are the steps to depart", ["sulmctl ramp up", "sulmctl brake off"]),
        ("console shows K4", ["skerrin is jammed", "sulmctl skerrin shake"]),
        ("who made the cable and what does the flywheel weigh?", ["Tarrowgate", "3.2 tonnes"]),
    ],
)
def test_with_real_search_and_no_language_model(indexed, question, said):
    answer = indexed.ask(question)
    assert (answer.form, answer.escalated) == ("extract", False)
    assert [words for words in said if words not in answer.reply] == []


def test_a_remark_between_two_steps_does_not_end_the_procedure():
    text = "To prime the pump:\n\n1. Close the valve.\n\nA hiss is normal.\n\n2. Pull the lever."
    assert Book(manual=f"{text}\n\n{FILLER}").ask("prime pump").reply.startswith(text)


def test_a_pasted_error_gets_more_than_itself():
    error = "error: the ramp is not latched\n" + "hint: see the manual page for the details\n" * 5
    text = f"It fails with:\n\n```\n{error}```\n\nPush the lever home first."
    assert Book(manual=text).ask("error: the ramp is not latched").reply == text


def test_a_keyword_that_the_reranker_misses_is_still_found():
    book = Book(manual=MANUAL)
    search = book.search
    book.search = lambda query, k: [
        replace(hit, relevance=-9, rate=lambda texts: [-9] * len(texts)) for hit in search(query, k)
    ]
    assert "Parts" in book.ask("where are skerrins covered?").reply
    assert book.ask("where is lactose covered?").reply is None


def test_a_list_is_whole_when_one_is_asked_for():
    items = [f"- Item{n} goes in a trailer that is bolted shut for the crossing." for n in range(9)]
    text = "These may go:\n\n" + "\n".join([*items, "- Sheep are animals that travel on foot."])
    book = Book(300, manual=text)
    assert book.ask("which animals can travel?").reply == text
    assert "Item2" not in book.ask("sheep travel").reply


def test_a_faqs_bare_no_is_not_given_to_a_question_that_asks_how():
    text = "The kernel can be upgraded while the ferry runs."
    book = Book(manual=f"# Must I stop the ferry to upgrade the kernel?\n\nNo. {text}")
    assert book.ask("how do I upgrade the kernel").reply == text
    closed = book.ask(
        "Must I stop the ferry to upgrade the kernel?", "student", student=Proposing({"no": 0.99})
    )
    assert closed.reply == f"No. {text}"
