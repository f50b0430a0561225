import math
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from scripted_ingest import Reader, World, manual

from kb_distill import KnowledgeBase
from kb_distill.answering.reader import Proposals
from kb_distill.models.content_filter import Filtered
from kb_distill.store import FILE_NAME
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching.doubting import judge_look_alikes
from kb_distill.training.lessons import book_lessons


@pytest.fixture
def kb(monkeypatch, tmp_path):
    World(monkeypatch)
    (tmp_path / "book.md").write_text(manual().replace("bay ", "bay 10"))
    monkeypatch.setattr("kb_distill.teaching.doubting.overlap", lambda text, answer: 0)
    kb = KnowledgeBase(tmp_path / "kb")
    kb.ingest(tmp_path / "book.md", budget="all")
    return kb


def lessons(kb):
    with kb.store() as store:
        return book_lessons(MaskedCorpus(store))


def execute(kb, script):
    with closing(sqlite3.connect(kb.folder / FILE_NAME)) as db:
        db.executescript(script)


def judge(kb, teacher, deadline=math.inf, lead=0.0):
    """`lead` is how much more relevant a passage is if it has what was asked about."""
    retriever = kb.load().retriever
    retriever.reranker = SimpleNamespace(
        relevance=lambda question, texts: [lead * (question.split()[3] in text) for text in texts]
    )
    with kb.store() as store:
        judge_look_alikes(store, MaskedCorpus(store), retriever, teacher, deadline)
    return {one.silent and round(one.silent, 6) for one in lessons(kb) if not one.own}


class Judge(Reader):
    def __init__(self, silent):
        self.silent = silent

    def skim(self, question, chunk):
        if self.silent is None:
            raise Filtered("refused")
        return Proposals([], self.silent)


def test_held_out_passages_and_questions_stay_out_of_training(kb):
    taught = [pair for pair in kb.pairs() if pair.split == "train"]
    others = [lesson for lesson in lessons(kb) if not lesson.own]
    assert 0 < len(others) <= len(taught) / 2 + 1 < len(kb.pairs()) / 2
    assert {lesson.chunk.id for lesson in lessons(kb)} == {pair.chunk for pair in taught}
    assert {lesson.pair.id for lesson in lessons(kb)} == {pair.id for pair in taught}
    assert all(one.chunk.id != one.pair.chunk and one.silent == 1 for one in others)


def test_the_teacher_judges_each_once_when_there_is_time(kb):
    execute(kb, "DELETE FROM look_alikes")
    assert judge(kb, Judge(0.25), deadline=0) == {None}
    assert judge(kb, Judge(0.25)) == judge(kb, Judge(0.75)) == {0.25}


def test_a_far_less_relevant_passage_does_not_answer_though_the_teacher_leans_to_it(kb):
    execute(kb, "DELETE FROM look_alikes")
    assert judge(kb, Judge(0.1), lead=math.log(81)) == {0.9}
    assert not any(lesson.answers for lesson in lessons(kb) if not lesson.own)


def test_a_passage_that_a_filter_refuses_does_not_answer(kb):
    execute(kb, "DELETE FROM look_alikes")
    assert judge(kb, Judge(None)) == {1}


def test_they_go_with_their_document(kb, tmp_path):
    kb.remove("book.md")
    with kb.store() as store:
        assert store.look_alikes() == {}


def test_a_store_of_format_3_keeps_its_pairs_and_gains_them(kb):
    pairs = kb.pairs()
    execute(kb, "DROP TABLE look_alikes; PRAGMA user_version = 3")
    assert kb.pairs() == pairs and judge(kb, Judge(0.75)) == {0.75}
