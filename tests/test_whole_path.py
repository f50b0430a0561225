"""From a PDF to answers with the smallest real models, run from an installed wheel."""

import json
import shutil
import zipfile

import pytest
from figures import citation_figures
from installation import INGEST, ROOT, SMALL

from kb_distill import KnowledgeBase

QUESTIONS = [
    {"question": "What are the skerrins made of?", "answers": ["laminated larch"]},
    {"question": "Who won the 1966 World Cup?", "answers": []},
]


def test_the_wheel_holds_two_packages_with_all_their_files(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {n.split("/")[0] for n in names if "dist-info" not in n} == {"kb_distill", "mnist_core"}
    homes = {"kb_distill": "", "mnist_core": "", "prompts": "kb_distill/", "corpora": "kb_distill/"}
    for folder, home in homes.items():
        sources = [p for p in (ROOT / folder).rglob("*.*") if p.suffix != ".pyc"]
        assert {home + p.relative_to(ROOT).as_posix() for p in sources} <= names


def test_a_rerun_continues_and_makes_a_version(installed, interrupted, rerun):
    assert installed.run("pairs")[: len(interrupted)] == interrupted
    (status,) = installed.run("status")
    assert status["labelled_chunks"] == status["chunks"] == len(installed.run("chunks"))
    assert status["active_version"] == "v1"
    assert status["models"]["teacher"] == SMALL
    assert {"base", "student", "teacher", "cascade", "student_share"} <= set(status["scorecard"])


def test_pairs_are_split_by_chunk(installed, rerun):
    pairs = installed.run("pairs")
    assert {pair["split"] for pair in pairs} == {"train", "calibration", "test"}
    assert len({(p["chunk"], p["split"]) for p in pairs}) == len({p["chunk"] for p in pairs})


def test_a_finished_ingest_repeats_nothing(installed, rerun):
    (again,) = installed.run(*INGEST)
    assert again | {"seconds": 0} == rerun | {"seconds": 0}


@pytest.mark.parametrize("route", ["student", "teacher", "base"])
def test_a_forced_route_always_answers_and_cites(installed, rerun, corpora, route):
    (installed.folder / "q.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS)))
    answers = installed.run("ask", "--file", "q.jsonl", "--route", route)
    assert [a["question"] for a in answers] == [q["question"] for q in QUESTIONS]
    for answer in answers:
        assert answer["answer"] and answer["answered_by"] == route
        assert answer["escalated"] == (route == "teacher")
        assert 0 <= answer["confidence"] <= 1
        assert answer["sources"][0]["doc"] == "handbook.pdf"
    questions = [q | {"doc": "handbook.pdf"} for q in QUESTIONS]
    assert citation_figures(questions, answers, corpora / "handbook.pdf")["quotes_verbatim"] == 100


def test_a_moved_knowledge_base_answers_or_declines(installed, rerun, tmp_path):
    kb = KnowledgeBase(shutil.copytree(installed.folder / "kb", tmp_path / "moved"))
    known, unknown = (kb.ask(question["question"]) for question in QUESTIONS)
    assert "larch" in known.answer
    assert "laminated larch" in known.sources[0].quote
    assert known.sources[0].page == 1
    assert (unknown.answer, unknown.answered_by) == (None, "none")
