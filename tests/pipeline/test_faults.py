"""Ingests in real processes that are killed, or that run out of disk."""

import multiprocessing
import random
import shutil
import time

import ingest_process
import pytest

from kb_distill import KBError, KnowledgeBase
from kb_distill.store.versions import checkpoint_folder

resource = pytest.importorskip("resource")


STAGES = ["Reading", "Indexing", "Labelling", "Testing", "Training", "Calibrating", "Scoring"]
ANNEX = """# The lamp
The lamp on the north pier burns rapeseed oil. It was lit in 1902 by Ada Quill.
# The bell
The fog bell weighs ninety kilograms. It is rung twice a minute because the channel is narrow.
"""


@pytest.fixture
def kb(distilled, tmp_path):
    (tmp_path / "annex.md").write_text(ANNEX)
    return KnowledgeBase(shutil.copytree(distilled.folder, tmp_path / "kb"))


def start(kb, file_limit=resource.RLIM_INFINITY):
    """Forked from a process that has only imported the libraries, which saves most of the time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["kb_distill.pipeline.training", "transformers.models.llama"])
    log = kb.folder.parent / "log"
    log.write_text("")
    arguments = ["ingest", kb.folder.parent / "annex.md", "--kb", kb.folder, "--budget", "all"]
    process = context.Process(target=ingest_process.run, args=(arguments, log, file_limit))
    process.start()
    return process, log


def still_answers(kb):
    answer = KnowledgeBase(kb.folder).ask("What are the skerrins made of?", "student")
    return answer.answered_by == "student" and answer.sources[0].doc == "handbook.pdf"


def test_a_kill_at_any_stage_loses_only_the_work_in_flight(kb):
    rng, pairs = random.Random(0), kb.pairs()
    for stage in STAGES:
        process, log = start(kb)
        while stage not in log.read_text():
            assert process.is_alive(), log.read_text()
            time.sleep(0.01)
        if stage == "Training":
            while not list(checkpoint_folder(kb.folder).glob("*.pt")):
                time.sleep(0.01)
            with pytest.raises(KBError, match="Another ingest"):
                kb.ingest(index_only=True)
            during = kb.search("Who lit the lamp?")
            assert "Ada Quill" in during[0].text
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.join()
        assert process.exitcode == -9
        assert kb.pairs()[: len(pairs)] == pairs
        assert kb.status().active_version == "v1" and still_answers(kb)
        pairs = kb.pairs()

    process, log = start(kb)
    assert still_answers(kb)  # while it runs
    process.join()
    assert process.exitcode == 0
    assert "Training continues from step" in log.read_text()
    assert "Labelling" not in log.read_text()
    assert [version.name for version in kb.versions()] == ["v1", "v2"]


@pytest.mark.parametrize("full_at", ["index", "checkpoint"])
def test_a_full_disk_is_named_and_loses_nothing(kb, full_at):
    pairs, size = kb.pairs(), (kb.folder / "kb.sqlite").stat().st_size
    process, log = start(kb, size if full_at == "index" else 10 * size)
    process.join()
    assert process.exitcode == 1
    assert "disk has room" in log.read_text() and "Traceback" not in log.read_text()
    assert ("Training" in log.read_text()) == (full_at == "checkpoint")
    assert kb.pairs()[: len(pairs)] == pairs
    assert kb.status().active_version == "v1" and still_answers(kb)
