"""A knowledge base over time: removal, pruning, changed options, versions and old formats."""

import json
import math
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from kb_distill import KBError, KnowledgeBase, report
from kb_distill.calibration import held_out
from kb_distill.cli.display import show_status
from kb_distill.core.settings import Settings
from kb_distill.models.language_model import load_model
from kb_distill.pipeline import judging
from kb_distill.pipeline.choice import choose_models
from kb_distill.store import NewPair, versions
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching.backend import LocalBackend
from kb_distill.teaching.labelling import drop_outdated, label
from kb_distill.teaching.teacher import Teacher
from kb_distill.text.prompting import TEACHER_FILES, Prompts

pytestmark = pytest.mark.model

FORMAT_1 = Path(__file__).parents[1] / "format-1"
QUICK = {"budget": "all", "epochs": 1}
BASE = "base_model_name_or_path"
ADDRESS = "harbour.office@example.org"


def unlabelled(store):
    begun = {labelling.chunk for labelling in store.labellings()}
    return [chunk for chunk in store.chunks() if chunk.id not in begun]


@pytest.fixture
def old(tmp_path):
    """Written by release 0.1.0 from a document of four chunks, with a tiny adapter."""
    return KnowledgeBase(shutil.copytree(FORMAT_1, tmp_path / "old"))


@pytest.fixture
def docs(tmp_path):
    for name, text in {"a/x.md": "The gate code is 1234.", "b/x.md": "Lunch is at noon."}.items():
        (tmp_path / "docs" / name).parent.mkdir(parents=True)
        (tmp_path / "docs" / name).write_text(f"{text} " * 30)
    kb = KnowledgeBase(tmp_path / "kb")
    kb.ingest(tmp_path / "docs", index_only=True)
    return kb, tmp_path / "docs"


@pytest.mark.parametrize("writable", [True, False])
def test_format_1_opens_whole_and_answers(old, writable, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_, **__: writable)
    status = old.status()
    assert (status.documents, status.chunks, status.labelled_chunks) == (1, 4, 4)
    assert status.pairs == old.versions()[0].pairs > 4
    assert (status.active_version, status.outdated) == ("v1", False)
    assert "v1" in show_status(status)
    assert old.ask("What colour is the hull?", "student").sources[0].doc == "ferry.md"
    unchanged = (old.folder / "kb.sqlite").read_bytes() == (FORMAT_1 / "kb.sqlite").read_bytes()
    assert unchanged != writable


def test_format_2_opens_whole_and_answers(tmp_path):
    """Written by release 0.4.0, with reviewed pairs, a logged question and an evaluation."""
    kb = KnowledgeBase(shutil.copytree(FORMAT_1.with_name("format-2"), tmp_path / "old"))
    status = kb.status()
    assert (status.chunks, status.labelled_chunks, status.pairs) == (4, 4, 12)
    assert [(v.name, v.active) for v in kb.versions()] == [("v1", False), ("v2", True)]
    assert kb.chunks()[1].headings == ("The ferry", 'The "north" lamp')
    assert {"accepted", "edited"} <= {pair.review for pair in kb.pairs()}
    with kb.store() as store:
        assert (store.query("q1").answer, store.query("q1").form) == ("Ada Quill", "phrase")
        assert (store.state.training["epochs"], store.state.max_error) == (1, 0.2)
        assert [ref.name for ref in store.state.teachers] == [kb.versions()[0].teacher]
        store.update(labeller="another teacher")
        assert [pair.review for pair in store.pairs()] == ["edited", "accepted", None]
        assert "Student F1" in report.render(store, "v2")
    assert "run:\n\n    bell ring --twice" in kb.ask("how do I ring the bell?", "student").reply
    assert kb.ask("what is this about?").form == "outline"


def test_an_old_adapter_is_made_fit_to_share(tmp_path):
    kb = KnowledgeBase(shutil.copytree(FORMAT_1.with_name("format-2"), tmp_path / "old"))
    config, weights = sorted((kb.folder / "versions/v2").glob("adapter_*"))
    config.write_text(json.dumps(json.loads(config.read_text()) | {BASE: "/home/ada/model"}))
    config.chmod(0o644)
    weights.chmod(0o600)
    assert kb.status().models["student"] == json.loads(config.read_text())[BASE]
    assert weights.stat().st_mode == config.stat().st_mode


def test_a_new_adapter_and_its_converted_weights_are_fit_to_share(distilled):
    folder = distilled.folder / "versions/v1"
    config = json.loads((folder / "adapter_config.json").read_text())
    assert config[BASE] == distilled.status().models["student"] and config["revision"]
    weights = [*folder.glob("*.safetensors"), *distilled.folder.glob("cache/v1/*/*.safetensors")]
    assert {path.stat().st_mode for path in weights} == {(folder / "version.json").stat().st_mode}


def test_format_1_is_relabelled_only_where_it_saw_personal_data(old):
    with old.store() as store:
        assert store.state.labeller.endswith(Prompts().fingerprint(TEACHER_FILES))
        drop_outdated(store, MaskedCorpus(store), Prompts())
        assert [ADDRESS in chunk.text for chunk in unlabelled(store)] == [True]


def test_the_teacher_and_the_pairs_never_hold_personal_data(old, small_model):
    shown = []

    class Watched(LocalBackend):
        def write(self, conversations, *arguments, **options):
            shown.extend(messages[-1].content for messages in conversations)
            return super().write(conversations, *arguments, **options)

    with old.store() as store:
        corpus = MaskedCorpus(store)
        drop_outdated(store, corpus, Prompts())
        (chunk,) = unlabelled(store)
        teacher = Teacher(Watched(load_model(small_model)), Prompts())
        label(store, corpus, lambda: teacher, math.inf, 0)
        store.add_pair(chunk.id, NewPair("own", "Where do I write?", ADDRESS), train=True)
        assert "@" in "".join(shown) and ADDRESS not in "".join(shown)
        answer = corpus.pairs()[-1].answer
        assert answer != ADDRESS and answer in corpus.chunk(chunk.id).text
    assert ADDRESS in old.search("the office's e-mail address")[0].text


def test_remove_needs_a_name_that_is_unique(docs):
    kb, _ = docs
    with pytest.raises(KBError, match=r"could be .*a/x\.md.*b/x\.md"):
        kb.remove("x.md")
    with pytest.raises(KBError, match="no document y"):
        kb.remove("y.md")
    assert kb.remove("a/x.md").chunks == 1
    assert [hit.doc for hit in kb.search("gate code")] == ["x.md"]
    assert b"1234" not in (kb.folder / "kb.sqlite").read_bytes()


def test_a_file_that_has_gone_is_listed_and_then_pruned(docs):
    kb, folder = docs
    (folder / "a/x.md").unlink()
    assert kb.ingest(folder / "b", index_only=True, prune=True).documents == 2
    listed = kb.ingest(folder, index_only=True)
    assert (listed.documents, listed.gone) == (2, [(folder / "a/x.md").as_posix()])
    assert kb.ingest(folder, index_only=True, prune=True).documents == 1


def test_a_new_chunk_size_cuts_every_document_or_none(docs):
    kb, folder = docs
    kb.ingest(folder / "a", index_only=True, chunk_size=200)
    recut = kb.chunks()
    assert len(recut) > 4 and max(len(chunk.text) for chunk in recut) <= 260
    kb.ingest(folder, index_only=True)
    (folder / "b/x.md").unlink()
    with pytest.raises(KBError, match=r"needs every file.*b/x\.md"):
        kb.ingest(folder / "a", index_only=True, chunk_size=500)
    assert kb.chunks() == recut


def test_a_restrictive_licence_needs_consent_once(docs, small_model, tmp_path):
    kb, _ = docs
    (model := tmp_path / "model").mkdir()
    for path in small_model.iterdir():
        if path.name != "README.md":
            (model / path.name).symlink_to(path)
    (model / "README.md").write_text("---\nlicense: llama3.2\n---\n")
    with kb.store() as store:
        named = Settings(teacher=str(model), student=str(small_model))
        with pytest.raises(KBError, match="--accept-licence"):
            choose_models(store, named, "en")
        choose_models(store, replace(named, accept_licence=True), "en")
        assert choose_models(store, named, "en")["teacher"].name == str(model)


def test_versions_over_a_removal(distilled, tmp_path, monkeypatch):
    monkeypatch.setitem(held_out.MOST, "calibration", 2)
    monkeypatch.setitem(held_out.MOST, "test", 1)
    kb = KnowledgeBase(shutil.copytree(distilled.folder, tmp_path / "kb"))
    (tmp_path / "lamp.md").write_text("The lamp on the north pier burns rapeseed oil all night.")
    kb.ingest(tmp_path / "lamp.md", index_only=True)
    with kb.store() as store:
        (lamp,) = (chunk for chunk in store.chunks() if chunk.doc == "lamp.md")
        store.add_pair(lamp.id, NewPair("own", "What fuels the lamp?", "rapeseed oil"), train=True)

    # A new student that scores lower is kept, but does not take over.
    monkeypatch.setattr(judging, "shortfall", lambda trials, name, must_gain: "it is worse")
    assert kb.ingest(**QUICK).active_version == "v1"
    assert kb.ingest(**QUICK).active_version == "v1"
    assert [(v.name, v.active) for v in kb.versions()] == [("v1", True), ("v2", False)]
    assert (kb.promote("2"), kb.rollback(), kb.promote("v2")) == ("v2", "v1", "v2")
    with pytest.raises(KBError, match="one of v1, v2"):
        kb.promote("../v2")

    # After a removal it does, however it scores.
    assert kb.remove("handbook.pdf").seen_by == ["v1", "v2"]
    assert "has seen handbook.pdf" in show_status(kb.status())
    status = kb.ingest(closed_book=True, **QUICK)
    assert (status.active_version, status.seen_removed, status.outdated) == ("v3", [], False)
    assert status.threshold is None and "not trusted" in show_status(status)
    recalled = kb.ask("What fuels the lamp?", closed_book=True)
    assert (recalled.answered_by, recalled.sources) == ("student", [])

    assert kb.remove("handbook.pdf", purge=True).purged == ["v1", "v2"]
    assert [path.name for path in (kb.folder / "versions").iterdir()] == ["v3"]
    assert b"skerrin" not in (kb.folder / "kb.sqlite").read_bytes()
    with pytest.raises(KBError, match="no version before v3"):
        kb.rollback()
    assert kb.remove("lamp.md", purge=True).purged == ["v3"]
    assert kb.status().active_version is None


def test_calibrating_on_own_questions_makes_a_version_of_the_same_student(old, tmp_path):
    (tmp_path / "q.jsonl").write_text('{"question": "What colour is the hull?", "answers": ["x"]}')
    status = old.calibrate(tmp_path / "q.jsonl", max_error=0.2)
    assert (status.active_version, status.threshold) == ("v2", None)
    assert (status.calibration["source"], status.calibration["max_error"]) == ("questions", 0.2)
    adapters = [versions.version_folder(old.folder, v) for v in ("v1", "v2")]
    assert len({(folder / "adapter_model.safetensors").read_bytes() for folder in adapters}) == 1
    with pytest.raises(KBError, match="ingest --closed-book"):
        old.ask("What colour is the hull?", closed_book=True)
