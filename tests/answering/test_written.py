import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scripted import Book, Dictating

from kb_distill.answering.writer import ModelWriter
from kb_distill.core.chunk import Chunk
from kb_distill.models.language_model import load_model
from kb_distill.text.prompting import Prompts

BOOK = Book(
    manual="""# Importing files

Function read.spss reads SPSS files, given to.data.frame=TRUE. The foreign package provides it.
Files may be up to 2.5 GB, in three formats. Use -a to read all of them:

```
import -a --fast data
```

# Exporting files

Ada Quill wrote write.dta, which exports files to Stata.
"""
)
TRUE = "Function `read.spss` reads SPSS files."


def written(text, question="how do I read files", **options):
    return BOOK.ask(question, written=True, writer=Dictating(text, **options))


@pytest.mark.parametrize(
    "invented",
    [
        "Function read.sav reads SPSS files.",
        "Function read.spss reads SPSS files, given to.data.frame=FALSE.",
        "Function read.spss(labels) reads SPSS files.",
        "Function read.spss reads Minitab files.",
        "Minitab reads SPSS files.",
        "The haven package provides it.",
        "Files may be up to 25 GB.",
        "Files may be up to 2.5 TB.",
        "Files may be up to 2.5 kg.",
        "Files may be in four formats.",
        "Use -A to read all of them.",
        "Use `import --slow` to read all of them.",
        "Use -a to read all of them:\n\n```\nimport --fast -a data\n```",
        "\n$ import --fast -a data",
        "Ada Quill wrote read.spss.",  # each is in the book, but in another passage
        "It is wise to keep a copy of everything somewhere safe.",
    ],
)
def test_an_invention_never_reaches_the_reader(invented):
    answer = written(f"{TRUE} {invented}\n\nThe foreign package provides it for files.")
    assert answer.reply == f"{TRUE}\n\nThe foreign package provides it for files."
    assert "".join(piece.text for piece in BOOK.emitted) == answer.reply and answer.withheld == 1
    alone = written(invented)
    assert (alone.form, alone.escalated, BOOK.emitted) == ("extract", True, [])


@pytest.mark.parametrize(
    ("sentence", "form"),
    [
        ("To clean the files, run `rm old-*`.", "written"),
        ("To clean the files, run `rm old-`.", "extract"),
        ("To clean the files, run: rm old-", "extract"),
    ],
)
def test_a_command_keeps_its_wildcard(sentence, form):
    book = Book(manual="To clean the files, run `rm old-*`. That frees the disk.")
    assert book.ask("clean the files", written=True, writer=Dictating(sentence)).form == form


def test_each_sentence_has_its_own_citation():
    answer = written(
        "You can read SPSS files with read.spss [2]. Ada Quill's write.dta exports files.", "files"
    )
    quotes = [[answer.sources[n].quote[:18] for n in part.sources] for part in answer.parts]
    assert quotes == [["Function read.spss"], ["Ada Quill wrote wr"]]
    assert (answer.form, answer.answered_by, answer.answer) == ("written", "teacher", answer.reply)
    assert "[2]" not in answer.reply


def test_steps_and_code_keep_their_layout():
    text = "Do this:\n1. Use the foreign package.\n2. Use -a:\n```sh\nimport -a --fast data\n```"
    answer = written(text)
    assert answer.reply == text and answer.parts[-1].layout == "code"


def test_a_sentence_is_passed_on_before_the_next_is_finished():
    seen = {}
    text = f"{TRUE} The foreign package provides it for all of the files."
    written(text, pause=lambda said: seen.update({said: len(BOOK.emitted)}))
    assert seen[text] == 1 and {n for said, n in seen.items() if len(said) <= len(TRUE)} == {0}


@pytest.mark.parametrize(
    ("text", "options", "reply"),
    [
        (f"{TRUE} Files may be up to 2", {"finished": False}, TRUE),
        (f"{TRUE} {TRUE} {TRUE}", {}, TRUE),
        (f"Yes. {TRUE}", {}, TRUE),
        (f"{TRUE} Do this:\n- Run frobnicate.", {}, TRUE),
        (f"Yes. {TRUE}", {"question": "can I read SPSS files?"}, f"Yes. {TRUE}"),
    ],
)
def test_what_is_cut_off_repeated_or_left_dangling_is_left_out(text, options, reply):
    assert written(text, **options).reply == reply


def test_chinese_is_checked_too():
    book = Book(manual="渡轮每次可载十二辆汽车。开始值班时，请运行 sulmctl watch open。")
    text = "渡轮每次可载十三辆汽车。请运行 sulmctl watch begin。值班时请运行 sulmctl watch open。"
    answer = book.ask("开始值班", written=True, writer=Dictating(text))
    assert (answer.reply, answer.withheld) == ("值班时请运行 sulmctl watch open。", 2)


def test_a_real_model_is_heard_as_it_writes_and_can_be_stopped(small_model):
    writer, heard = ModelWriter(load_model(small_model), Prompts()), []

    def write(most_doubt):
        passages = [Chunk("The hull is painted ochre so that it stands out.", "The vessel")]
        return writer.write(
            "Why is it ochre?", passages, most_doubt, lambda t, _: heard.append(t) or len(heard) < 3
        )

    silent = write(1.0)
    assert len(heard) == 3 and heard[2].startswith(heard[1]) and 0 < silent < 1
    assert write(silent / 10) > silent / 10 and len(heard) == 3


SAID = [
    TRUE,
    "1. Use the foreign package.",
    "2. Use -a to read all of them.",
    "Do this:",
    "Yes,",
    "Minitab reads them faster.",
    "then run frobnicate",
    "```\nfrobnicate\n```",
]


@given(st.lists(st.tuples(st.sampled_from(SAID), st.sampled_from([" ", "\n", "\n\n"])), max_size=7))
@example([(SAID[1], "\n"), (SAID[5], "\n"), (SAID[2], "")])
@settings(max_examples=200)
def test_no_layout_smuggles_an_invention_through(said):
    reply = written("".join(map("".join, said))).reply
    assert "Minitab" not in reply and "frobnicate" not in reply and not reply.endswith("this:")
