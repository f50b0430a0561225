import json
import sqlite3
from pathlib import Path

import pytest

from kb_distill import KBError, KnowledgeBase
from kb_distill.core.chunk import Chunk, PageStart
from kb_distill.core.policy import POLICY
from kb_distill.store import FILE_NAME, FORMAT_VERSION, Labelling, NewPair, Store
from kb_distill.store.schema import upgraded_version


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path, create=True)
    store.update(labeller="first")
    store.put_document("/docs/a.pdf", "1", [Chunk("kept", "A"), Chunk("edited", "A")])
    for chunk in store.chunks():
        pair = NewPair("fact", f"{chunk.text}?", chunk.text, b"")
        store.put_labelling(Labelling(chunk.id, "t", "train", {"malformed": 2}, ""), [pair])
    return store


def test_an_edit_costs_only_the_changed_chunks_pairs(store):
    kept = store.chunks()[0].id
    moved = Chunk("kept", "A", (PageStart(0, 7, "v"),))
    store.put_document("/docs/a.pdf", "2", [Chunk("new", "A"), moved])
    assert [(c.text, c.page) for c in store.chunks()] == [("new", None), ("kept", 7)]
    assert [(pair.chunk, pair.answer) for pair in store.pairs()] == [(kept, "kept")]
    assert store.drops() == {"malformed": 2}


def test_another_teacher_neither_sees_nor_loses_the_firsts_pairs(store):
    store.update(labeller="second")
    assert store.pairs() == store.labellings() == []
    store.update(labeller="first")
    assert len(store.pairs()) == 2


def test_a_labelling_is_stored_whole_or_not_at_all(store):
    store.update(labeller="second")

    def interrupted():
        yield NewPair("fact", "q", "a", b"")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.put_labelling(Labelling(store.chunks()[0].id, "t", "train", {}, ""), interrupted())
    assert store.labellings() == []


def test_files_of_one_name_stay_apart(store):
    store.put_document("/other/a.pdf", "1", [Chunk("twin", None)])
    store.put_document("/other/b.pdf", "1", [Chunk("only", None)])
    assert {chunk.doc for chunk in store.chunks()} == {"docs/a.pdf", "other/a.pdf", "b.pdf"}


def test_a_newer_format_is_refused(store, tmp_path):
    sqlite3.connect(tmp_path / FILE_NAME).execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(KBError, match="newer kb-distill"):
        KnowledgeBase(tmp_path).status()


def test_a_damaged_file_is_reported_and_left_alone(tmp_path):
    (tmp_path / FILE_NAME).write_text("not a database" * 100)
    with pytest.raises(KBError, match="not a database"):
        KnowledgeBase(tmp_path).status()
    assert (tmp_path / FILE_NAME).read_text() == "not a database" * 100


@pytest.mark.parametrize("format", [1, 2])
def test_an_old_version_gets_the_whole_policy_of_its_time(format):
    path = Path(__file__).parents[1] / f"format-{format}/versions/v1/version.json"
    record = upgraded_version(json.loads(path.read_bytes()), lambda: [1, 7])
    assert record["policy"].keys() == vars(POLICY).keys()
    assert record["documents"] == ([1, 7] if format == 1 else [1])
