import json
import random
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, ttest_1samp

from kb_distill import KBError, KnowledgeBase
from kb_distill.answering import answerer
from kb_distill.core.statistics import auroc, difference, rate
from kb_distill.evaluation.evaluating import evaluate, held_out_pairs
from kb_distill.evaluation.findings import findings
from kb_distill.evaluation.perturbing import name_swap, with_typos
from kb_distill.evaluation.records import Attempt, Record
from kb_distill.evaluation.scoring import score
from kb_distill.report.terminal import show_evaluation
from kb_distill.store import Labelling, NewPair
from kb_distill.store.evaluations import load_evaluation
from kb_distill.store.versions import find_version
from kb_distill.text.kinds import kind_of

QUESTIONS = [
    {"question": "What are the skerrins made of?", "answers": ["laminated larch"]},
    {"question": "Who operates the ferry?", "answers": ["the Sulm Passage Trust"], "kind": "who"},
    {"question": "Who won the 1966 World Cup?", "answers": []},
]


def record(gold, *, labelled=True, found=True, unaided="answer", **routes):
    """Each route is (answer, confidence, escalated)."""
    attempts = {
        route: Attempt(answer, float(right), right, confidence, route, escalated, 2.0)
        for route, (answer, confidence, escalated) in routes.items()
        for right in [answer is not None and answer == gold]
    }
    return Record(
        "?", [gold] if gold else [], "fact", "a", None, labelled, found, attempts, unaided
    )


def values(figures):
    return {name: figure and figure["value"] for name, figure in figures.items()}


def told(records, routes):
    about = {"version": "v1", "source": "questions", "trained_on": 0}
    return " ".join(findings(score(records, routes) | about))


def test_the_cascade_is_scored_by_the_stated_measures():
    records = [
        record("a", auto=("a", 0.9, False)),
        record("a", auto=("b", 0.8, False), labelled=False),
        record("a", auto=("a", 0.7, True)),
        record("a", auto=(None, 0.0, False), labelled=False),
        record(None, auto=("b", 0.6, False)),
        record(None, auto=(None, 0.0, True)),
    ]
    result = score(records, ["auto"])
    assert values(result["cascade"]) == {
        "student_share": 50,
        "right_unaided": 33.3,
        "declined_unanswerable": 50,
        "declined_answerable": 25,
    }
    auto = result["routes"]["auto"]
    assert (auto["f1"]["value"], auto["auroc"], auto["per_minute"]) == (50, 0.75, 30)
    groups = {group["name"]: group["f1"]["auto"] for group in result["by"]["labelled"]}
    assert values(groups) == {"labelled": 100, "not labelled": 0}


def test_the_curve_counts_only_what_a_threshold_could_let_through():
    records = [
        record("a", student=("a", 0.9, False)),
        record("a", student=("b", 0.5, False)),
        record("a", student=("a", 0.5, False)),
        record(None, student=("b", 0.3, False)),
        record("a", student=("a", 0.99, False), unaided="escalate"),
        record("a", student=("a", 0.99, False), unaided="quote"),
    ]
    curve = [tuple(point.values()) for point in score(records, ["student"])["curve"]]
    assert curve == [(0.9, 40, 0), (0.5, 80, 33.3), (0.3, 80, 50)]


def test_only_unanswerable_questions_still_give_a_result():
    records = [record(None, student=("b", 0.5, False), auto=(None, 0.0, True))]
    result = score(records, ["teacher", "student", "auto"])
    assert result["routes"]["teacher"]["f1"] is None
    assert result["cascade"]["declined_unanswerable"]["value"] == 100


def test_the_teacher_is_blamed_only_for_what_it_was_shown():
    wrong = ("b", 0.5, True)
    assert "teacher is the weak link" in told([record("a", teacher=wrong)] * 20, ["teacher"])
    missed = told([record("a", teacher=wrong, found=False)] * 20, ["teacher"])
    assert "weak link" not in missed and "Search found" in missed


def test_a_lean_is_told_from_plain_error():
    def asked(**replies):
        return [record(gold, student=(said, 0.5, False)) for gold, said in replies.items()] * 8

    assert 'leans towards "yes"' in told(asked(yes="yes", no="yes"), ["student"])
    assert "leans" not in told(asked(yes="no", no="yes"), ["student"])


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans())))
def test_auroc_agrees_with_mann_whitney(answers):
    good, bad = ([c for c, right in answers if right == side] for side in (True, False))
    wanted = mannwhitneyu(good, bad).statistic / len(good) / len(bad) if good and bad else None
    found = auroc([c for c, _ in answers], [right for _, right in answers])
    assert found == pytest.approx(wanted, abs=1e-3)


def test_a_paired_interval_is_students_t():
    gains = [0.5, 0, 0, 1, -0.25, 0, 0.3, 0]
    wanted = 100 * np.array(ttest_1samp(gains, 0).confidence_interval())
    assert difference([gains])["interval"] == pytest.approx(wanted, abs=0.051)


def test_a_few_like_answers_do_not_give_certainty():
    assert rate([1, 1, 1])["interval"][0] < 50
    assert difference([[0, 0, 0]])["interval"][1] > 50


@given(st.text(max_size=40), st.integers())
def test_typos_only_move_a_few_letters(question, seed):
    changed = with_typos(question, random.Random(seed))
    assert sorted(changed) == sorted(question)
    assert sum(map(str.__ne__, changed, question, strict=False)) <= 4


def test_a_name_is_swapped_wherever_it_stands():
    passage = "Then Peter Hall met Mary Stone. Stone keeps the Stonework."
    swap = name_swap(passage, "What does Stone keep?")
    given_name, surname = swap("Mary Stone").split()
    assert given_name != "Mary" and surname != "Stone"
    assert (
        swap(passage)
        == f"Then Peter Hall met {given_name} {surname}. {surname} keeps the Stonework."
    )
    assert "王小明" not in name_swap("王小明是船长。", "")("谁是王小明？")
    assert name_swap("Take the Sierra Freeway.", "") is None


def test_peoples_questions_get_the_teachers_kinds():
    asked = {"Why so?": "x", "How do I stop it?": "x", "Is it red?": "No.", "How many?": "3"}
    assert [kind_of(q, [a]) for q, a in asked.items()] == ["why", "howto", "yesno", "fact"]


@pytest.fixture(scope="module")
def kb(distilled, tmp_path_factory):
    return KnowledgeBase(shutil.copytree(distilled.folder, tmp_path_factory.mktemp("eval") / "kb"))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("questions") / "q.jsonl"
    path.write_text("\n".join(map(json.dumps, QUESTIONS)))
    return path


def test_eval_answers_as_ask_does_with_one_reading_and_learns_nothing(kb, file, monkeypatch):
    before, reads, read = (kb.folder / "kb.sqlite").read_bytes(), Counter(), answerer.read

    def counted(reader, question, **found):
        reads[question] += 1
        return read(reader, question, **found)

    monkeypatch.setattr(answerer, "read", counted)
    result = evaluate(kb, file, routes=["auto", "student", "teacher"], checks=0)
    assert [reads[line["question"]] for line in QUESTIONS] == [2, 2, 1]
    for one in result["records"]:
        answer, attempt = kb.ask(one["question"]), one["attempts"]["auto"]
        for field in ("answer", "reply", "form", "answered_by", "escalated"):
            assert attempt[field] == getattr(answer, field)
    assert {group["name"] for group in result["by"]["kind"]} == {"fact", "who"}
    assert result["search"]["value"] == result["cascade"]["declined_unanswerable"]["value"] == 100
    assert load_evaluation(kb.folder, kb.status().active_version) == result
    assert (kb.folder / "kb.sqlite").read_bytes() == before
    assert "3 of your questions, 2 of them answerable" in show_evaluation(result)


def test_without_a_file_a_sample_of_test_pairs_is_scored_and_checked(kb):
    result = evaluate(kb, routes=["student"], sample=2, checks=1)
    tests = {pair.question for pair in kb.pairs() if pair.split == "test"}
    assert len(result["records"]) == 2 and {r["question"] for r in result["records"]} <= tests
    assert [result["checks"]["student"][check]["of"] for check in ("typos", "lower_case")] == [1, 1]
    assert result["trained_on"] == 0


def test_another_teachers_test_pair_on_a_trained_chunk_is_not_held_out(kb, tmp_path):
    shutil.copy(kb.folder / "kb.sqlite", tmp_path)
    chunks = {pair.split: pair.chunk for pair in kb.pairs()}
    with kb.store() as store:
        _, version = find_version(store, None)
    with KnowledgeBase(tmp_path).store() as store:
        store.update(labeller="another")
        for split in ("train", "test"):
            labelling = Labelling(chunks[split], "", "test", {}, "")
            store.put_labelling(labelling, [NewPair("fact", "Which was it?", split)])
        assert [pair.answer for pair in held_out_pairs(store, version)] == ["test"]


def test_replies_are_scored_by_their_points(indexed, tmp_path):
    points = [["SULMCTL  skerrin shake", "kick it"], "driftwood", ["crane"]]
    line = {"question": "console shows K4", "answers": ["a skerrin is jammed"], "points": points}
    (tmp_path / "q.jsonl").write_text(json.dumps(line))
    result = evaluate(indexed, tmp_path / "q.jsonl", routes=["auto"], checks=0)
    auto, reply = result["routes"]["auto"], indexed.ask(line["question"]).reply
    assert (auto["points"]["value"], auto["words"]) == (66.7, len(reply.split()))
    assert values({key: auto[key] for key in ("holds_answer", "right", "wrong_phrases")}) == {
        "holds_answer": 100,
        "right": 100,
        "wrong_phrases": 0,
    }
    assert "Points in the reply" in show_evaluation(result)
    (tmp_path / "q.jsonl").write_text(json.dumps(line | {"points": [[]]}))
    with pytest.raises(KBError, match=r"line 1.*points"):
        evaluate(indexed, tmp_path / "q.jsonl")


def test_only_a_phrase_can_be_a_wrong_phrase():
    wrong, unanswerable = (record(gold, auto=("b", 0.9, False)) for gold in ("a", None))
    extract = record("a", auto=("b", 0.9, False))
    extract.attempts["auto"] = replace(extract.attempts["auto"], form="extract")
    records = [wrong, unanswerable, extract, record("a", auto=("a", 0.9, False))]
    assert score(records, ["auto"])["routes"]["auto"]["wrong_phrases"]["value"] == 50


def test_mistakes_are_told_before_a_model_is_loaded(kb, indexed, file, tmp_path):
    untrained = KnowledgeBase(shutil.copytree(indexed.folder, tmp_path / "kb"))
    untrained.ingest(index_only=True, student="owner/no-starter")
    for target, options, phrase in [
        (kb, {"routes": ["pupil"]}, "Unknown route"),
        (kb, {"version": "v99"}, "no version v99"),
        (indexed, {}, "No test pairs"),
        (untrained, {}, "No student"),
        (untrained, {"questions": file, "routes": ["student"]}, "No student"),
    ]:
        with pytest.raises(KBError, match=phrase):
            evaluate(target, **options)
