import math
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Proposing

from kb_distill.answering import choosing
from kb_distill.answering.choosing import Reading, nearness, supporting_sentence
from kb_distill.answering.citing import unescaped
from kb_distill.answering.extracting import SELECTION, Extractor
from kb_distill.answering.reader import ModelReader
from kb_distill.answering.routing import Gate, cascade
from kb_distill.core.chunk import Chunk, PageStart
from kb_distill.core.policy import POLICY
from kb_distill.models.language_model import load_model
from kb_distill.retrieval.search import Hit
from kb_distill.store import StoredChunk
from kb_distill.text.prompting import Prompts
from kb_distill.text.squad import best_f1, f1

GOOD, WEAK, NOTHING = 5.0, (POLICY.irrelevant + POLICY.doubtful) / 2, POLICY.irrelevant - 1
COLOURS = "The hull is ochre. The cap is dark green."
read = partial(choosing.read, policy=POLICY)


def hit(text="text", pages=(), sentence_scores=(), relevance=GOOD, score=0.0):
    chunk = StoredChunk(text, "Section", pages, id=hash(text), doc="book.pdf", digest="")
    even = min(relevance, 0.0)
    return Hit(chunk, score, relevance, lambda texts: sentence_scores or [even] * len(texts))


def follow(relevance, student, teacher, threshold):
    """A model's odds for None are those of "not in the passage"."""
    hits, calls = [hit(COLOURS, relevance=relevance)], []

    def reader(role, odds):
        model = odds and Proposing({a: p for a, p in odds.items() if a}, odds.get(None, 0.0))
        return model and (lambda: calls.append(role) or read(model, "Colour?", hits))

    gate = Gate(0.0, threshold)
    return cascade(hits, reader("student", student), reader("teacher", teacher), gate), calls


BOTH = ["student", "teacher"]


@pytest.mark.parametrize(
    ("relevance", "student", "teacher", "threshold", "answer", "answered_by", "called"),
    [
        (GOOD, {"ochre": 0.9}, {"green": 0.9}, 0.7, "ochre", "student", ["student"]),
        (GOOD, {"ochre": 0.4}, {"green": 0.3}, 0.7, "green", "teacher", BOTH),
        (GOOD, {"ochre": 0.5}, {"green": 0.05}, 0.7, "ochre", "student", BOTH),
        (GOOD, {"ochre": 0.5}, {"green": 0.35, "ochre": 0.3}, 0.7, "ochre", "teacher", BOTH),
        (GOOD, {"ochre": 0.9}, {"green": 0.05}, None, "green", "teacher", ["teacher"]),
        (GOOD, {"purple": 0.9}, {"green": 0.9}, 0.0, "green", "teacher", BOTH),
        (GOOD, {"ochre": 0.9, None: 0.8}, {"green": 0.9}, 0.7, "green", "teacher", BOTH),
        (GOOD, None, {"green": 0.1}, None, "green", "teacher", ["teacher"]),
        (GOOD, None, {"green": 0.9, None: 0.6}, None, "green", "teacher", ["teacher"]),
        (GOOD, None, {"green": 0.9, None: 1.0}, None, None, "none", ["teacher"]),
        (WEAK, {"ochre": 0.9}, {"green": 0.9}, 0.7, "green", "teacher", BOTH),
        (WEAK, {"ochre": 0.9}, {"green": 0.9}, None, "green", "teacher", ["teacher"]),
        (WEAK, {"green": 0.9}, {"green": 0.9, None: 0.1}, 0.7, None, "none", BOTH),
        (NOTHING, {"green": 0.9}, {"green": 0.9}, 0.7, None, "none", []),
    ],
)
def test_who_answers(relevance, student, teacher, threshold, answer, answered_by, called):
    verdict, calls = follow(relevance, student, teacher, threshold)
    assert (verdict.reading and verdict.reading.answer) == answer
    assert (verdict.answered_by, calls) == (answered_by, called)
    assert verdict.escalated == ("teacher" in calls)


@pytest.mark.parametrize(
    ("sentence", "answered_by", "escalated"),
    [(GOOD, "student", False), (WEAK, "teacher", True), (NOTHING, "none", False)],
)
def test_one_relevant_sentence_outweighs_the_rest_of_its_passage(sentence, answered_by, escalated):
    hits = [hit(COLOURS, sentence_scores=(NOTHING, sentence), relevance=NOTHING)]
    reading = read(Proposing({"green": 0.95}), "What colour is the cap?", hits)
    verdict = cascade(hits, lambda: reading, lambda: reading, Gate(0.0, 0.5))
    assert (verdict.answered_by, verdict.escalated) == (answered_by, escalated)


def test_the_teachers_answer_is_surer_when_the_student_agrees():
    agreed, disputed = (
        follow(GOOD, {own: 0.4}, {"green": 0.8}, 0.9)[0].confidence(Gate())
        for own in ("green", "ochre")
    )
    assert agreed > disputed + 0.1


@given(st.text(), st.text(), st.text(), st.text())
def test_nearness_is_a_share(question, before, answer, after):
    assert 0 <= nearness(question + before, answer, before + answer + after, POLICY) <= 1


@pytest.mark.parametrize(
    ("odds", "sentences", "chosen"),
    [
        ({"ochre": 0.6, "green": 0.3}, (0, 0), "ochre"),
        ({"yes": 0.6, "green": 0.3}, (0, 0), "green"),  # the kind of answer that was asked for
        ({"ochre": 0.6, "green": 0.3}, (-3, 4), "green"),  # from the relevant sentence
        ({"cap": 0.6, "green": 0.3}, (0, 0), "green"),  # no echo of the question
        ({"ochre": 0.4, "dark green": 0.3, "green": 0.25}, (0, 0), "dark green"),  # agreed on
        ({"purple": 0.9, "green": 0.05}, (0, 0), "green"),  # in the passage
    ],
)
def test_which_proposal_is_chosen(odds, sentences, chosen):
    hits = [hit(COLOURS, sentence_scores=sentences)]
    assert read(Proposing(odds), "What colour is the cap?", hits).answer == chosen


def test_an_answer_near_the_questions_words_is_preferred():
    text = "Ann built the hull of steel from the old yard by the river, and Bea designed the ramp."
    odds = Proposing({"Ann": 0.5, "Bea": 0.3})
    assert read(odds, "Who designed the ramp?", [hit(text)]).answer == "Bea"
    assert read(odds, "Who was it?", [hit(text)]).answer == "Ann"


@pytest.mark.parametrize(
    ("doc", "text", "answer", "plain"),
    [
        ("a.md", r"Hold out 20\-30% \(a third\)\.", r"20\-30% \(a third\)", "20-30% (a third)"),
        ("a.md", r"Set max\_size to 5.", r"max\_size", "max_size"),
        ("a.md", r"A well\-known way: `grep 'a\.b' f`", r"grep 'a\.b' f", None),
        ("a.md", "It is well\\-known:\n```\nfind -exec rm {} \\;\n```", r"rm {} \;", None),
        ("a.md", "sed 's/a\\.b/c/'\n```\nIt is well\\-known.", r"sed 's/a\.b/c/'", None),
        ("a.md", r"dpkg --get-selections \* > list", r"--get-selections \*", None),
        ("a.txt", r"Hold out 20\-30%\.", r"20\-30%", None),
    ],
)
def test_markdown_escapes_leave_an_answer_but_not_its_code(doc, text, answer, plain):
    chunk = StoredChunk(text, None, (), id=1, doc=doc, digest="")
    assert unescaped(answer, chunk) == (plain or answer)


def test_confidence_falls_with_doubt_and_is_zero_for_an_invention():
    sure, torn, invented = (
        read(Proposing(odds), "Colour?", [hit(COLOURS)]).confidence(0)
        for odds in ({"green": 0.95}, {"green": 0.5, "ochre": 0.45}, {"purple": 0.95})
    )
    assert sure > 0.85 > 0.6 > torn > invented == 0


@pytest.mark.parametrize(("odds", "gap", "read_count"), [(0.9, 1, 1), (0.1, 1, 2), (0.01, 4, 1)])
def test_a_second_passage_is_read_only_if_it_could_win(odds, gap, read_count):
    reader = Proposing({"green": odds})
    read(reader, "Colour?", [hit(COLOURS), hit(COLOURS, score=-gap)])
    assert reader.asked == read_count


def test_a_models_proposals_are_distinct_outcomes(small_model):
    reader = ModelReader(load_model(small_model), Prompts().answer)
    proposals = reader.propose("What colour is the cap?", Chunk(COLOURS, None))
    assert any("green" in proposal.answer for proposal in proposals.answers)
    assert 0.1 < sum(math.exp(proposal.log_prob) for proposal in proposals.answers) <= 1


def test_a_phrase_is_given_with_the_likeliest_sentence_that_holds_it():
    text = "The hull is old. The ramp is red. The cap is red."
    assert supporting_sentence("red", hit(text, (), [0.9, 0.1, 0.5])) == 2
    assert supporting_sentence("yes", hit(text, (), [0.9, 0.1, 0.5])) == 0


def sources(answer, found):
    extractor = Extractor({"?": [found]}, {}, wants="fact", selection=SELECTION)
    cited = [c for piece in extractor.around(Reading(answer, 1, found)) for c in piece.citations]
    return [citation.source for citation in sorted(cited, key=lambda c: -c.weight)]


def test_an_answer_of_several_steps_is_quoted_whole():
    text = "Take care. Stop the wheel. Lower the ramp. Go home."
    (source,) = sources("Stop the wheel. Lower the ramp", hit(text))
    assert source.quote == "Stop the wheel. Lower the ramp."


def test_a_sentence_across_pages_is_cited_first_where_the_answer_stands():
    text = "The cable, which is steel, weighs nine tonnes."
    split = hit(text, (PageStart(0, 4, "ii"), PageStart(text.index("weighs"), 5, "iii")))
    late, early = sources("nine tonnes", split)[0], sources("steel", split)[0]
    assert (late.page, late.printed_page, late.quote) == (5, "iii", "weighs nine tonnes.")
    assert (early.page, early.quote) == (4, "The cable, which is steel,")


@given(st.text("ab .:\n(", min_size=1, max_size=80).filter(str.strip), st.text("ab .(", max_size=9))
def test_a_quote_is_always_a_slice_of_the_chunk(text, answer):
    quote = sources(answer, hit(text))[0].quote
    assert quote and quote in text


def test_f1_is_squads():
    assert f1("The Patient Heron.", "patient heron") == 1
    assert f1("twelve cars", "twelve") == pytest.approx(2 / 3)
    assert f1("北京大学", "北京") == pytest.approx(2 / 3)
    assert best_f1(None, ["x"]) == best_f1("x", []) == 0
    assert best_f1("x", ["y", "x"]) == 1
