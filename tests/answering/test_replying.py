from dataclasses import replace

import pytest
from scripted import Book, Dictating, Proposing

from kb_distill.answering.routing import Gate
from kb_distill.core.policy import Policy

BOOK = Book(
    manual="# Vessel\n\nThe hull is painted ochre. The cap is green.\n\n"
    "# Listing\n\nUse -a to list all files, including hidden files. "
    "Use -l to list files in the long format."
)
HULL = "How many coats is the hull painted?"
TRUSTED = Gate(0.0, 0.8)


def test_a_sure_fact_is_a_phrase_with_its_sentence():
    answer = BOOK.ask(HULL, gate=TRUSTED, student=Proposing({"ochre": 0.95}))
    assert (answer.form, answer.answer) == ("phrase", "ochre")
    assert answer.reply == answer.sources[0].quote == "The hull is painted ochre."


def test_a_flag_is_an_answer_like_any_other():
    student = Proposing({"-a": 0.9, "-l": 0.05})
    answer = BOOK.ask("Which flag lists hidden files?", gate=TRUSTED, student=student)
    assert (answer.answer, answer.reply[:6]) == ("-a", "Use -a")


@pytest.mark.parametrize("odds", [{"ochre": 0.3, "green": 0.3}, {"purple": 0.99}, {"yes": 0.99}])
def test_a_doubtful_phrase_gives_way_to_the_extract(odds):
    answer = BOOK.ask(HULL, teacher=Proposing(odds))
    assert (answer.form, answer.answer) == ("extract", answer.reply)
    assert "painted ochre" in answer.reply and answer.escalated


def test_a_forced_route_gives_its_best_phrase_however_unsure():
    answer = BOOK.ask(HULL, "base", base=Proposing({"ochre": 0.1, "yes": 0.8}, silent=0.99))
    assert (answer.form, answer.answer, answer.answered_by) == ("phrase", "ochre", "base")
    assert answer.confidence < 0.5


def test_a_forced_route_may_head_an_explanation_with_a_phrase_but_never_steps():
    question, student = "What does -a do to hidden files?", Proposing({"list all files": 0.9})
    answer = BOOK.ask(question, "student", student=student)
    assert (answer.answer, answer.reply) == ("list all files", BOOK.ask(question).reply)
    assert BOOK.ask("How do I list hidden files?", "student").form == "extract"


def test_a_yes_or_no_comes_with_its_reason():
    answer = BOOK.ask("Is the cap green?", teacher=Proposing({"yes": 0.99}))
    assert (answer.form, answer.answer) == ("phrase", "yes") and "cap is green" in answer.reply


def test_a_refusal_shows_the_nearest_passages():
    unasked = BOOK.ask("Which enzyme digests lactose?")
    refused = BOOK.ask(HULL, teacher=Proposing({"ochre": 0.9}, silent=0.9999))
    for answer in (unasked, refused):
        assert (answer.answer, answer.reply, answer.form, answer.sources) == (None, None, None, [])
    assert refused.nearest[0].section == "Vessel" and len(unasked.nearest) == 2
    assert (unasked.escalated, refused.escalated) == (False, True)


@pytest.mark.parametrize(
    ("silent", "form", "answered_by"), [(0.01, "written", "teacher"), (0.99, None, "none")]
)
def test_the_teacher_writes_when_an_extract_is_unsure(silent, form, answered_by):
    writer = Dictating("The hull is painted ochre.", silent)
    answer = BOOK.ask("hull painted, peeling flaking badly", writer=writer)
    assert (answer.form, answer.answered_by, answer.escalated) == (form, answered_by, True)


def test_the_teachers_route_writes_and_never_declines():
    writer = Dictating("The hull is painted ochre.", silent=0.99)
    unsure = Proposing({"purple": 0.9})
    assert (
        BOOK.ask("why is the hull ochre", "teacher", teacher=unsure, writer=writer).form
        == "written"
    )
    assert BOOK.ask("lactose", "teacher", writer=Dictating("Milk.")).form == "extract"


HEEDED = Gate(0.0, 0.8, Policy(students_say=1, certain=6, uncovered=-4, covered=0))
SYMPTOM, PLAIN = "hull painted, peeling flaking badly", "why is the hull painted ochre"


@pytest.mark.parametrize(
    ("question", "silent", "form", "escalated", "asked"),
    [
        (SYMPTOM, 0.01, "extract", False, 1),
        (SYMPTOM, 0.5, "written", True, 1),
        (SYMPTOM, 0.99, None, False, 1),
        (PLAIN, 0.99, "extract", False, 0),
        (HULL, 0.999, None, False, 1),
    ],
)
def test_a_student_with_a_say_settles_what_the_reranker_doubts(
    question, silent, form, escalated, asked
):
    student, writer = Proposing({"ochre": 0.9}, silent), Dictating("The hull is painted ochre.")
    answer = BOOK.ask(question, gate=HEEDED, student=student, writer=writer)
    assert (answer.form, answer.escalated, student.asked) == (form, escalated, asked)


MARKING = Gate(0.0, 0.8, Policy(students_say=1, certain=6, uncovered=-4, covered=0, marks=3))
PUMP = Book(
    manual="# Pump\n\n"
    + "To clear the pump, look at the pump first, as the pump may be clear already. " * 2
    + "The yard was built long ago by people who have since moved to other towns. " * 7
    + "Twist the red collar."
)


@pytest.mark.parametrize("route", ["auto", "student"])
def test_a_sentence_that_the_student_marks_is_quoted(route):
    question, student = "How do I clear the pump?", Proposing({"x": 0.9}, marked="red collar")
    assert "red collar" in PUMP.ask(question, route, MARKING, student=student).reply
    assert student.asked == 1
    # A student from before there were markers is not even loaded.
    assert "red collar" not in PUMP.ask(question, route, TRUSTED).reply


@pytest.mark.parametrize(
    ("question", "odds", "gate", "form"),
    [
        ("What does -a do to hidden files?", 0.99, MARKING, "phrase"),
        ("What does -a do to hidden files?", 0.3, MARKING, "extract"),
        ("What does -a do to hidden files?", 0.99, replace(MARKING, threshold=None), "extract"),
        ("list the hidden files", 0.99, MARKING, "extract"),
        ("How do I list hidden files?", 0.99, MARKING, "extract"),
    ],
)
def test_only_a_sure_student_heads_an_explanation_with_a_phrase(question, odds, gate, form):
    student = Proposing({"list all files": odds, "long format": 1 - odds}, 0.01)
    answer = BOOK.ask(question, gate=gate, student=student)
    assert (answer.form, answer.answered_by, answer.escalated) == (form, "student", False)
    assert (answer.answer == "list all files") == (form == "phrase") and "Use -a" in answer.reply


@pytest.mark.parametrize(("most", "declined"), [(1.0, False), (0.5, True)])
def test_the_teacher_may_decline_a_fact_whose_passage_is_relevant(most, declined):
    gate, teacher = Gate(policy=Policy(most_silence=most)), Proposing({"ochre": 0.9}, 0.7)
    answer = BOOK.ask("What colour is the hull painted?", gate=gate, teacher=teacher)
    assert (answer.reply is None) == declined
