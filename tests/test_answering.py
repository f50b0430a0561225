import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.answering.citing import cite
from kb_distill.answering.reader import Reading
from kb_distill.answering.routing import DOUBTFUL, IRRELEVANT, cascade
from kb_distill.documents.chunk import PageStart
from kb_distill.evaluation.held_out import AGREEMENT, choose_threshold
from kb_distill.evaluation.measures import best_f1, f1
from kb_distill.retrieval.search import Hit
from kb_distill.store import StoredChunk

WEAK = (IRRELEVANT + DOUBTFUL) / 2


def hit(text="text", pages=(), sentence_scores=(), relevance=5.0):
    chunk = StoredChunk(text, "Section", pages, id=1, doc="book.pdf", digest="")
    return Hit(chunk, 0.0, relevance, sentence_scores)


@pytest.mark.parametrize(
    ("relevance", "student", "teacher", "threshold", "answered_by", "called"),
    [
        (5, ("red", 0.9), ("blue", 0.9), 0.5, "student", ["student"]),
        (5, ("red", 0.4), ("blue", 0.1), 0.5, "teacher", ["student", "teacher"]),
        (5, ("red", 1.0), ("blue", 0.9), None, "teacher", ["student", "teacher"]),
        (5, ("red", 0.4), ("invented", 0.0), 0.5, "none", ["student", "teacher"]),
        (5, None, ("blue", 0.1), None, "teacher", ["teacher"]),
        (WEAK, ("red", 0.9), ("blue", 0.9), 0.5, "none", ["student", "teacher"]),
        (WEAK, ("blue", 0.2), ("blue", 0.2), 0.5, "teacher", ["student", "teacher"]),
        (WEAK, None, ("blue", 0.1), None, "none", ["teacher"]),
        (IRRELEVANT - 1, ("red", 0.9), ("red", 0.9), 0.5, "none", []),
    ],
)
def test_who_answers(relevance, student, teacher, threshold, answered_by, called):
    hits, calls = [hit(relevance=relevance)], []

    def reader(role, reply):
        return reply and (lambda: calls.append(role) or Reading(*reply, hits[0]))

    verdict = cascade(hits, reader("student", student), reader("teacher", teacher), threshold)
    assert (verdict.answered_by, calls) == (answered_by, called)
    assert verdict.escalated == ("teacher" in calls)
    assert (verdict.reading is None) == (answered_by == "none")


def test_the_threshold_stops_where_the_student_goes_wrong():
    right = [(0.9 - n / 100, True) for n in range(20)]
    wrong = [(0.5 - n / 100, False) for n in range(10)]
    assert choose_threshold(wrong + right) == right[-1][0]
    assert choose_threshold(wrong) is None
    assert choose_threshold(right[:3]) is None
    assert choose_threshold([]) is None


def test_a_short_book_is_not_refused_a_student_for_two_slips():
    outcomes = [(0.9 - n / 100, n not in (2, 10)) for n in range(16)]
    assert choose_threshold(outcomes) == outcomes[9][0]
    assert choose_threshold(outcomes[:9]) is None


@given(st.lists(st.tuples(st.sampled_from([0.0, 0.2, 0.5, 0.9]), st.booleans()), max_size=30))
def test_what_the_student_keeps_is_right_often_enough(outcomes):
    outcomes = outcomes + [(1.0, True)] * 5
    threshold = choose_threshold(outcomes)
    kept = [right for confidence, right in outcomes if confidence >= threshold]
    assert threshold > 0
    assert sum(kept) / len(kept) >= AGREEMENT


def test_the_quote_is_the_likeliest_sentence_that_holds_the_answer():
    text = "The hull is old. The ramp is red. The cap is red."
    assert cite(Reading("red", 1, hit(text, (), [0.9, 0.1, 0.5]))).quote == "The cap is red."
    assert cite(Reading("yes", 1, hit(text, (), [0.9, 0.1, 0.5]))).quote == "The hull is old."


def test_an_answer_of_several_steps_is_quoted_whole():
    text = "Take care. Stop the wheel. Lower the ramp. Then go home."
    source = cite(Reading("Stop the wheel. Lower the ramp", 1, hit(text)))
    assert source.quote == "Stop the wheel. Lower the ramp."


def test_a_sentence_across_pages_is_cited_where_the_answer_stands():
    text = "The cable, which is steel, weighs nine tonnes."
    split = hit(text, (PageStart(0, 4, "ii"), PageStart(text.index("weighs"), 5, "iii")))
    late, early = cite(Reading("nine tonnes", 1, split)), cite(Reading("steel", 1, split))
    assert (late.page, late.printed_page, late.quote) == (5, "iii", "weighs nine tonnes.")
    assert (early.page, early.quote) == (4, "The cable, which is steel,")


@given(st.text("ab .:\n(", min_size=1, max_size=80).filter(str.strip), st.text("ab .(", max_size=9))
def test_a_quote_is_always_a_slice_of_the_chunk(text, answer):
    quote = cite(Reading(answer, 1, hit(text))).quote
    assert quote and quote in text


def test_f1_is_squads():
    assert f1("The Patient Heron.", "patient heron") == 1
    assert f1("twelve cars", "twelve") == pytest.approx(2 / 3)
    assert f1("北京大学", "北京") == pytest.approx(2 / 3)
    assert best_f1(None, ["x"]) == best_f1("x", []) == 0
    assert best_f1("x", ["y", "x"]) == 1
