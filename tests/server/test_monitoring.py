import json
import random
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from scripted_server import query

from kb_distill.monitoring.drift import drift
from kb_distill.monitoring.intervals import clustered_rate, rate
from kb_distill.monitoring.query_log import QueryLog
from kb_distill.monitoring.trial import running_trial, start_trial
from kb_distill.store import versions
from kb_distill.store.state import Trial
from kb_distill.teaching.adopting import adopt


def chunk_with(kb, words):
    return next(chunk for chunk in kb.chunks() if words in chunk.text)


def stored(kb):
    with kb.store() as store:
        return store.recent_queries(1000)


@pytest.fixture
def retriever(running):
    return running.service.reloader.now().retriever


def test_the_log_holds_no_personal_data_and_no_key(own, retriever):
    with own.store() as store:
        store.update(mask="none")
    log, chunk = QueryLog(own.store, 1, 30, ["sesame-key"]), chunk_with(own, "boathouse")
    asked = query("I am ada@lovelace-mail.org, is sesame-key right?", "wren@orrow-harbour.org")
    log.record(replace(asked, chunk=chunk.id), chunk.text, retriever)
    assert log.rate(asked.id, False, "Write to finch@orrow-harbour.org")
    (row,) = stored(own)
    assert row.question.startswith("I am ") and "@" in row.answer and "@" in row.correction
    written = (own.folder / "kb.sqlite").read_bytes()
    assert "wren@" not in row.answer
    assert not [word for word in (b"lovelace", b"finch@", b"sesame-key") if word in written]


def test_an_answer_that_was_not_sampled_is_logged_only_for_its_rating(own, retriever):
    log, rated, other = QueryLog(own.store, 0, 30), query(), query()
    for row in (rated, other):
        log.record(row, "", retriever)
    assert log.rate(rated.id, False, "Because") and not log.rate("unknown", True, None)
    with own.store() as store:
        assert store.query(rated.id).correction == "Because" and store.query(other.id) is None
        assert store.recent_queries(9) == []


def test_old_and_surplus_rows_expire(own):
    with own.store() as store:
        for days in (0, 1, 2, 8):
            store.log_query(query(f"{days} days", time=time.time() - days * 86400))
    log = QueryLog(own.store, None, 7)
    log.expire()
    log.close()
    assert [row.question for row in stored(own)] == ["0 days", "1 days", "2 days"]
    with own.store() as store:
        store.expire_queries(0, most=1)
    assert [row.question for row in stored(own)] == ["0 days"]


@pytest.mark.parametrize(
    ("escalated", "confidence", "fired"),
    [(0.35, 0.65, []), (0.8, 0.65, ["fallback"]), (0.35, 0.3, ["confidence"])],
)
def test_drift_allows_for_peoples_harder_questions(own, escalated, confidence, fired):
    path = versions.version_folder(own.folder, "v1") / "version.json"
    calibration = {"source": "pairs", "questions": 100, "share": 80, "confidence": 0.8}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"calibration": calibration}))
    with own.store() as store, store.transaction():
        for number in range(100):
            sure = confidence + 0.2 * (-1) ** number
            store.log_query(query(escalated=number < 100 * escalated, student_confidence=sure))
        assert [s["name"] for s in drift(store)["signals"] if s["drifted"]] == fired


def test_a_calibration_on_no_questions_is_no_reference_for_drift(own):
    path = versions.version_folder(own.folder, "v1") / "version.json"
    calibration = {"source": "public", "questions": 0, "confidence": 0.8}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"calibration": calibration}))
    with own.store() as store, store.transaction():
        for _ in range(40):
            store.log_query(query(student_confidence=0.5))
        assert drift(store)["signals"] == []


def test_only_sound_teacher_answers_become_pairs_and_only_once(own):
    chunk = chunk_with(own, "boathouse").id
    good = query("Who has the key of the boathouse?", "the harbour steward", chunk)
    faulted = query("Which colour is on the gate?", "green", chunk)
    passed = [
        replace(good, id="again", question="who has the key of the boathouse"),
        replace(faulted, id="thumbed", helpful=False, answered_by="student"),
        faulted,
        query("Who paints that gate each year?", "the admiral", chunk),
        query("What gets locked at night?", "The boathouse gate", chunk, confidence=0.3),
        query("What is shut by evening?", "The boathouse gate", chunk, follow_up=True),
        query("What does a steward lock?", "The boathouse gate", chunk, route="teacher"),
    ]
    before = len(own.pairs())
    with own.store() as store:
        for row in (good, *passed):
            store.log_query(row)
        assert adopt(store) == 1
        (pair,) = store.pairs()[before:]
        assert (pair.kind, pair.question, pair.chunk) == ("asked", good.question, chunk)
        store.edit_pair(pair.id, "Who is it that locks up?", "the steward")
        assert adopt(store) == 0


def test_what_status_and_ingest_call_needs_no_torch():
    modules = "kb_distill.monitoring.drift, kb_distill.teaching.adopting"
    script = f"import sys, {modules}; sys.exit(bool({{'torch', 'scipy'}} & {{*sys.modules}}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_larger_share_only_moves_users_to_the_candidate():
    few, many = (
        {n for n in range(2000) if Trial("id", "v1", "v2", share).version_for(str(n)) == "v2"}
        for share in (0.1, 0.5)
    )
    assert few < many and 160 < len(few) < 240 and 930 < len(many) < 1070


def test_a_trial_ends_with_a_promotion(own):
    with own.store() as store:
        start_trial(store, "2", 0.2)
        assert running_trial(store).candidate == "v2"
        own.promote("v2")
        assert running_trial(store) is None


def test_intervals_hold_when_each_user_is_consistent():
    assert vars(rate(81 / 263, 263)) == {"value": 30.8, "low": 25.5, "high": 36.6}  # Newcombe 1998
    rng, covered = random.Random(0), 0
    for _ in range(300):
        habits = [rng.betavariate(0.6, 1.4) for _ in range(15)]  # with a mean of 0.3
        outcomes = [(n, rng.random() < habit) for n, habit in enumerate(habits) for _ in range(20)]
        found = clustered_rate(outcomes)
        covered += found.low <= 30 <= found.high
    assert 0.92 <= covered / 300 < 1
