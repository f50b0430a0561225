"""From a PDF to answers with the smallest real models, run from an installed wheel."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from figures import citation_figures

from kb_distill import KBError, KnowledgeBase

ROOT = Path(__file__).parents[1]
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
INGEST = ["ingest", "site/kb_distill/corpora/handbook.pdf", "--budget", "all", "--epochs", "2"]
QUESTIONS = [
    {"question": "What are the skerrins made of?", "answers": ["laminated larch"]},
    {"question": "Who won the 1966 World Cup?", "answers": []},
]


class Installation:
    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"PYTHONPATH": str(folder / "site"), "KB_DISTILL_KB": "kb"}

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "kb_distill", *arguments, "--json"]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **options)

    def run(self, *arguments):
        process = self.start(*arguments, stdout=subprocess.PIPE)
        stdout, _ = process.communicate()
        assert process.returncode == 0
        return [json.loads(line) for line in stdout.splitlines()]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", wheel]
    subprocess.run(pip, check=True)
    (folder / "q.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS)))
    return Installation(folder)


@pytest.fixture(scope="module")
def interrupted(installed):
    """The pairs that an ingest had stored when it was stopped."""
    kb = KnowledgeBase(installed.folder / "kb")
    # A test run started in the background ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = installed.start(*INGEST, "--teacher", SMALL, "--student", SMALL)
    signal.signal(signal.SIGINT, inherited)
    pairs = []
    while not pairs:
        assert process.poll() is None
        time.sleep(0.5)
        with suppress(KBError):
            pairs = kb.pairs()
    process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
    assert process.wait() == (130 if os.name == "posix" else 1)
    assert kb.status().labelled_chunks < kb.status().chunks
    return installed.run("pairs")


@pytest.fixture(scope="module")
def distilled(installed, interrupted):
    """The rerun, which names no model and has no network."""
    installed.env["HF_HUB_OFFLINE"] = "1"
    return installed.run(*INGEST)[0]


def test_the_wheel_holds_two_packages_with_all_their_files(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {n.split("/")[0] for n in names if "dist-info" not in n} == {"kb_distill", "mnist_core"}
    homes = {"kb_distill": "", "mnist_core": "", "prompts": "kb_distill/", "corpora": "kb_distill/"}
    for folder, home in homes.items():
        sources = [p for p in (ROOT / folder).rglob("*.*") if p.suffix != ".pyc"]
        assert {home + p.relative_to(ROOT).as_posix() for p in sources} <= names


def test_a_rerun_continues_and_makes_a_version(installed, interrupted, distilled):
    assert installed.run("pairs")[: len(interrupted)] == interrupted
    (status,) = installed.run("status")
    assert status["labelled_chunks"] == status["chunks"] == len(installed.run("chunks"))
    assert status["active_version"] == "v1"
    assert status["models"]["teacher"] == SMALL
    assert {"base", "student", "teacher", "cascade", "student_share"} <= set(status["scorecard"])


def test_pairs_are_split_by_chunk(installed, distilled):
    pairs = installed.run("pairs")
    assert {pair["split"] for pair in pairs} == {"train", "calibration", "test"}
    assert len({(p["chunk"], p["split"]) for p in pairs}) == len({p["chunk"] for p in pairs})


def test_a_finished_ingest_repeats_nothing(installed, distilled):
    (again,) = installed.run(*INGEST)
    assert again | {"seconds": 0} == distilled | {"seconds": 0}


@pytest.mark.parametrize("route", ["student", "teacher", "base"])
def test_a_forced_route_always_answers_and_cites(installed, distilled, corpora, route):
    answers = installed.run("ask", "--file", "q.jsonl", "--route", route)
    assert [a["question"] for a in answers] == [q["question"] for q in QUESTIONS]
    for answer in answers:
        assert answer["answer"] and answer["answered_by"] == route
        assert answer["escalated"] == (route == "teacher")
        assert 0 <= answer["confidence"] <= 1
        assert answer["sources"][0]["doc"] == "handbook.pdf"
    questions = [q | {"doc": "handbook.pdf"} for q in QUESTIONS]
    assert citation_figures(questions, answers, corpora / "handbook.pdf")["quotes_verbatim"] == 100


def test_a_moved_knowledge_base_answers_or_declines(installed, distilled, tmp_path):
    kb = KnowledgeBase(shutil.copytree(installed.folder / "kb", tmp_path / "moved"))
    known, unknown = (kb.ask(question["question"]) for question in QUESTIONS)
    assert "larch" in known.answer
    assert "laminated larch" in known.sources[0].quote
    assert known.sources[0].page == 1
    assert (unknown.answer, unknown.answered_by) == (None, "none")
