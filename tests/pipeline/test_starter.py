"""The starter answers from the index on, and a student takes over only by beating it."""

import json
import shutil

import pytest
from scripted import Proposing
from scripted_ingest import FACT, Reader, World, manual

from kb_distill import KBError, KnowledgeBase, review
from kb_distill.answering.marking import read_marker
from kb_distill.cli.display import show_status
from kb_distill.core.chunk import Chunk
from kb_distill.pipeline import choice, judging
from kb_distill.store import versions

QUESTION = "Where is the balx kept?"


@pytest.fixture
def world(monkeypatch):
    return World(monkeypatch, starter=True)


@pytest.fixture
def book(tmp_path):
    (tmp_path / "book.md").write_text(manual())
    return tmp_path / "book.md"


@pytest.fixture
def kb(world, book, tmp_path):
    kb = KnowledgeBase(tmp_path / "kb")
    kb.ingest(book, index_only=True)
    return kb


def weaken(monkeypatch, name):
    """That version answers every held-out question wrongly."""

    def reader(kb, base, folder):
        return Proposing({"bay": 0.9}) if folder.name == name else Reader()

    monkeypatch.setattr(judging, "student_reader", reader)


def test_it_answers_as_soon_as_there_is_an_index(kb):
    for route, who in {"auto": "student", "student": "student", "starter": "starter"}.items():
        answer = kb.ask(QUESTION, route)
        assert (answer.answer, answer.answered_by, answer.escalated) == ("bay 0", who, False)
    status = kb.status()
    assert (status.starter, status.active_version, kb.versions()) == (True, None, [])
    assert show_status(status).startswith("Ready, with the starter.")


def test_the_teacher_is_fetched_only_after_the_index_answers(world, book, tmp_path, monkeypatch):
    kb, fetched = KnowledgeBase(tmp_path / "kb"), {}

    def pin(refs):
        fetched.update({ref.name: len(kb.chunks()) for ref in refs})
        return refs

    monkeypatch.setattr(choice, "pin", pin)
    models = kb.ingest(book, budget="all").models
    assert fetched[models["student"]] == 0 < fetched[models["teacher"]]


def test_a_student_that_is_no_better_is_kept_but_does_not_take_over(kb, world):
    status = kb.ingest(budget="all")
    assert [start for start, *_ in world.trainings] == ["starter"]
    assert (status.starter, [(v.name, v.active) for v in kb.versions()]) == (True, [("v1", False)])
    assert status.scorecard["starter"] == status.scorecard["student"] == 100
    assert "too few questions" in show_status(status) and "F1" not in show_status(status)
    assert kb.ingest(budget="all").starter and len(world.trainings) == 1


def test_a_better_student_takes_over_with_the_starters_threshold(kb, monkeypatch):
    before = kb.status().threshold
    weaken(monkeypatch, "starter")
    status = kb.ingest(budget="all")
    assert (status.active_version, status.starter) == ("v1", False)
    assert status.threshold == pytest.approx(before)
    assert status.scorecard["gain"]["value"] > 0
    with kb.store() as store:
        assert versions.read_version(store, "v1").licences["starter"] == "cc-by-sa-4.0"
    assert kb.ask(QUESTION, "starter").answered_by == "starter"
    assert (kb.rollback(), kb.status().starter) == ("starter", True)
    assert (kb.promote("1"), kb.promote("starter"), kb.rollback()) == ("v1", "starter", "v1")


def test_what_a_person_taught_it_counts_in_a_students_favour(kb):
    with kb.store() as store:
        review.attach(store, kb.load().retriever, "where's the cikx kept", "bay 11")
    assert kb.ingest(budget="all").active_version == "v1"


def test_a_student_that_saw_removed_text_gives_way_to_the_starter(kb, book, monkeypatch):
    weaken(monkeypatch, "starter")
    kb.ingest(budget="all")
    book.write_text(manual().replace("bay 0.", "bay 99."))
    weaken(monkeypatch, "version-in-progress")
    assert kb.ingest(book, budget="all").starter


def test_it_is_not_believed_under_a_bound_until_it_is_calibrated(kb, tmp_path):
    assert kb.ingest(index_only=True, max_error=0.3).threshold is None
    assert kb.ask(QUESTION).escalated
    lines = [
        {"question": f"Where is the {t} kept?", "answers": [a]} for t, a in FACT.findall(manual())
    ]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert kb.calibrate(tmp_path / "q.jsonl").active_version == "v1"
    assert not kb.ask(QUESTION).escalated


def test_another_student_has_none_unless_one_is_put_in_the_knowledge_base(kb, world):
    assert not kb.ingest(index_only=True, student="owner/other").starter
    with pytest.raises(KBError, match="no starter for owner/other"):
        kb.ask(QUESTION, "starter")
    own = shutil.copytree(versions.version_folder(kb.folder, "starter"), kb.folder / "starter")
    record = json.loads((own / "version.json").read_text())
    (own / "version.json").write_text(json.dumps(record | {"student": {"name": "owner/other"}}))
    assert kb.ingest(index_only=True).starter


@pytest.mark.parametrize(("memory", "size"), [(8, "1.7B"), (16, "3B")])
def test_the_default_teacher_follows_memory_and_is_then_kept(world, book, tmp_path, memory, size):
    kb = KnowledgeBase(tmp_path / "kb")
    for gigabytes in (memory, 24 - memory):
        world.gigabytes = gigabytes
        assert size in kb.ingest(book, index_only=True).models["teacher"]


def test_the_shipped_one_reads_and_declines_without_the_teacher(indexed):
    known = indexed.ask("What is the normal working angle of the skerrins?")
    unknown = indexed.ask("How much does a new skerrin cost?")
    assert (known.answer, known.form, known.escalated) == ("28 degrees", "phrase", False)
    assert (unknown.reply, unknown.escalated) == (None, False)
    weights = versions.version_folder(indexed.folder, "starter") / "adapter_model.safetensors"
    assert weights.stat().st_size < 10e6


def test_the_shipped_one_marks_the_sentence_that_answers(indexed):
    with indexed.store() as store:
        student = indexed.load().student(versions.starter(store))
    steps = "Hold the grey key for ten seconds, until the lamp blinks."
    text = f"The lamp was designed in Oslo. It comes in three colours. {steps} Recycle the box."
    chunk = Chunk(text, "The lamp")
    best = max(student.skim("how do I reset it", chunk).marks, key=lambda mark: mark.probability)
    assert text[best.start : best.end] == steps
    silent = student.skim("How much does it weigh?", chunk).marks
    assert max(mark.probability for mark in silent) < 0.5 < best.probability


def test_a_student_has_a_marker_of_its_own(kb):
    kb.ingest(budget="all")
    assert read_marker(versions.version_folder(kb.folder, "v1")) is not None
