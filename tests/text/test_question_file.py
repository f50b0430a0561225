import csv
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.core.errors import KBError
from kb_distill.text.question_file import read_questions

PAIRS = [("Who, then, built it?", ["Ada"]), ("How many masts?", ["4.50"]), ("Is it haunted?", [])]
FORMS = {
    "lines.jsonl": '{"question": "Who, then, built it?", "answers": "Ada"}\n\n'
    '{"Question": "How many masts?", "Answer": 4.50}\n'
    '{"question": "Is it haunted?", "answer": null}',
    "array.txt": json.dumps([{"question": q, "answers": a} for q, a in PAIRS], indent=1),
    "chat.txt": f"```json\n// ours\n{json.dumps([{'q': q, 'a': a} for q, a in PAIRS])}\n```\n",
    "wrapped.json": json.dumps({"questions": [{"q": q, "a": a} for q, a in PAIRS]}),
    "excel.csv": '\ufeffQuestion,Answer\r\n"Who, then, built it?",Ada\r\n,\r\n'
    "How many masts?,4.50\r\nIs it haunted?,\r\n",
    "titled.csv": "sep=;\nOur quiz;;\n\nNo.; Expected answer ;QUESTION:\n"
    "1;Ada;Who, then, built it?\n2;4.50;How many masts?\n3;;Is it haunted?",
    "two.csv": 'question,answer 1,answer 2\n"Who, then, built it?",,Ada\n'
    'How many masts?,"[""4.50""]"\nIs it haunted?',
    "pasted.txt": "Who, then, built it?\tAda\nHow many masts?\t4.50\nIs it haunted?",
    "drawn.md": "| Question | Answer |\n| --- | :-- |\n| Who, then, built it? | Ada |\n"
    "| How many masts? | 4.50 |\n| Is it haunted? | |",
}
LISTS = {
    "plain.txt": "Who, then, built it?\r\n\r\n How many masts?\r\nIs it haunted?",
    "plain.jsonl": "Who, then, built it?\nHow many masts?\nIs it haunted?",
    "marked.md": "# Ours\n\n1. Who, then, built it?\n2) How many masts?\n- Is it haunted?",
    "column.csv": 'Question\n"Who, then, built it?"\nHow many masts?\nIs it haunted?',
    "unquoted.csv": "Who, then, built it?\nHow many masts?\nIs it haunted?",
    "strings.json": json.dumps([question for question, _ in PAIRS]),
}


def read(folder, name, text, **options):
    (folder / name).write_bytes(text.encode())
    return read_questions(folder / name, **options)


@pytest.mark.parametrize("name", FORMS)
def test_pairs_are_the_same_in_every_form(tmp_path, name):
    found = read(tmp_path, name, FORMS[name], answers=True)
    assert [(one.question, one.answers) for one in found] == PAIRS


@pytest.mark.parametrize("name", FORMS | LISTS)
def test_questions_are_the_same_in_every_form(tmp_path, name):
    found = read(tmp_path, name, (FORMS | LISTS)[name])
    assert [one.question for one in found] == [question for question, _ in PAIRS]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_the_encodings_that_excel_writes(tmp_path, encoding):
    (tmp_path / "q.csv").write_bytes("Frage;Antwort\r\nWer fährt?;Zoë Müller".encode(encoding))
    (one,) = read_questions(tmp_path / "q.csv", answers=True)
    assert (one.question, one.answers) == ("Wer fährt?", ["Zoë Müller"])


def test_each_question_knows_its_line_and_its_other_fields(tmp_path):
    found = read(tmp_path, "q.csv", 'Question,Doc\n"Who\nsails?",a.md\n\nWhy?,b.md')
    assert [(one.line, one.record["doc"]) for one in found] == [(2, "a.md"), (5, "b.md")]
    assert [one.line for one in read(tmp_path, "q.txt", FORMS["array.txt"])] == [2, 8, 14]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "question,answer\nWhy?,fog\nWho, then?,Ada", "line 3: This row has more cells"),
        ("q.csv", 'question,answer\nWhy?,fog\n"Who?,Ada\nHow?,so', "line 3: The quotes"),
        ("q.csv", "question,answer\n,fog", "line 2: The question is empty"),
        ("q.csv", "prompt,gold\nWhy?,fog", 'line 1: No column is headed "question"'),
        ("q.csv", "question,notes\nWhy?,fog", "line 2: This question has no answer"),
        ("q.txt", "\nWhy?", "line 2: This question has no answer"),
        ("q.jsonl", '{"question": "Why?", "answer": 1}\n{"question": "W', "line 2: This is not"),
        ("q.jsonl", '{"question": "Why?", "answers": [{"a": 1}]}', "line 1: An answer must be"),
        ("q.json", '[{"question": "Why?", "answer": true},\n', "before its array is closed"),
        pytest.param("q.json", "[" * 100_000, "line 1: This JSON is nested", id="deep"),
        ("q.jsonl", 'Why?\n{"question": "Who?"}', "line 1: This is not valid JSON"),
        ("q.json", "[]", "holds no questions"),
        ("q.xlsx", "PK", "Save its sheet of questions as CSV"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, text, message):
    with pytest.raises(KBError, match=re.escape(message)):
        read(tmp_path, name, text, answers=True)


CELLS = st.text('ab1é问 ,;\t|"\n?#{', max_size=12).map(lambda middle: f"x{middle}y")


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_spreadsheet_saves_is_read_back(tmp_path_factory, rows, delimiter, quoting):
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter, quoting=quoting).writerows([("Question", "A"), *rows])
    found = read(tmp_path_factory.getbasetemp(), "saved.csv", saved.getvalue(), answers=True)
    assert [(one.question, *one.answers) for one in found] == rows
