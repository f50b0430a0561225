import pytest
from scripted import Book, Dictating


def chapter(label, title, *sections):
    return f"# {label} {title}\n\n" + "".join(
        f"## {name}\n\n### More\n\nThe {name} of the harbour is the subject of these few lines.\n\n"
        for name in sections
    )


TEXT = (
    "# A Short History of Orrow\n\nThis book tells how the harbour of Orrow came to be built.\n\n"
    + chapter("Chapter I.", "Founding", "charter", "survey")
    + chapter("Chapter II.", "Building", "quay", "crane", "lighthouse", "slipway", "dock")
    + chapter("Chapter III.", "Decline", "silt", "railway")
)
BOOK = Book(book=TEXT)


@pytest.mark.parametrize(
    "question",
    [
        "Summarise chapter 2",
        "summarize chapter two",
        "what is the second chapter about?",
        "overview of the chapter on building",
        "总结第二章",
    ],
)
def test_a_chapter_is_outlined_from_end_to_end(question):
    answer = BOOK.ask(question)
    assert answer.form == "outline" and answer.reply.startswith("Chapter II. Building")
    subjects = [source.quote.split()[1] for source in answer.sources]
    assert subjects == ["quay", "crane", "lighthouse", "slipway", "dock"]
    assert all(source.quote in answer.reply for source in answer.sources)


@pytest.mark.parametrize("question", ["what is this about?", "give me a short history of Orrow"])
def test_the_whole_book_is_outlined(question):
    reply = BOOK.ask(question).reply
    assert all(words in reply for words in ("This book tells", "Founding", "Building", "Decline"))


def test_a_chapter_that_is_not_there_is_not_guessed():
    assert BOOK.ask("summarise chapter 9").reply is None
    assert BOOK.ask("summarise chapter 9", "base").form == "extract"


def test_a_topic_that_is_no_heading_gets_an_extract():
    assert BOOK.ask("give me an overview of the harbour").form == "extract"


def test_of_two_books_the_one_named_is_taken():
    guides = Book(orrow=TEXT, handbook=chapter("Chapter 2", "Sheep", "wool"))
    assert {s.doc for s in guides.ask("summarise the handbook").sources} == {"handbook.md"}
    books = Book(orrow=TEXT, sulm=chapter("Chapter 2", "Sheep", "wool"))
    assert {s.doc for s in books.ask("summarise chapter 2 of sulm").sources} == {"sulm.md"}
    assert {s.doc for s in books.ask("summarise chapter 2").sources} == {"orrow.md", "sulm.md"}


def test_a_text_without_headings_is_sampled_throughout():
    days = [
        f"On day {n} the crew rowed on through the grey water until nightfall." for n in range(400)
    ]
    answer = Book(log="\n\n".join(days)).ask("summarise this")
    sampled = [int(source.quote.split()[2]) for source in answer.sources]
    assert 5 <= len(sampled) <= 12 and sampled[0] < 60 and sampled[-1] > 330


def test_the_teacher_writes_a_summary_from_the_outline():
    writer = Dictating("The quay of the harbour is the subject.")
    assert BOOK.ask("summarise chapter 2", written=True, writer=writer).form == "written"
    assert len(writer.passages) == 5


def test_where_gives_sections_and_pages(indexed):
    answer = indexed.ask("Where is lost property covered?")
    assert answer.form == "outline" and answer.sources[0].page >= 5
    assert "12. Records and lost property, page" in answer.reply.split("\n")[0]
    assert indexed.ask("where is lactose discussed?").reply is None
