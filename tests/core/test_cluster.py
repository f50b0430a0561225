"""Ingesting on a real Ray cluster on loopback: a head, and two workers of one core."""

import math
import os
import secrets
import sys
import time
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

import psutil
import pytest
from engines_on_loopback import free_port
from huggingface_hub.constants import HF_HOME

from kb_distill import KBError, KnowledgeBase
from kb_distill.core.workers import open_workers
from kb_distill.models.hub import ModelRef
from kb_distill.store import Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching.labelling import label
from kb_distill.teaching.opening import local_teacher
from kb_distill.text.prompting import Prompts

pytestmark = pytest.mark.model

NOTES = {
    "lamp": "The lamp on the north pier was lit in 1902.",
    "bell": "The fog bell weighs 90 kilograms.",
    "mill": "The tide mill was built by Ada Quill.",
    "gate": "The lock gate was replaced in 1954.",
    "dock": "The dry dock holds 3 barges.",
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its address."""
    home = tmp_path_factory.mktemp("ray")
    # Without this file, the head asks the network which cloud it is in.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps it on loopback
        cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
        env = os.environ | {"HOME": str(home), "HF_HOME": HF_HOME, "XDG_CACHE_HOME": cache}
        command = [sys.executable, Path(__file__).with_name("ray_process.py")]
        with Popen(command, env=env, stdin=PIPE, stdout=PIPE, text=True) as nodes:
            yield next(line.strip() for line in nodes.stdout if line.startswith("127."))


def contents(kb):
    return [(chunk.doc, chunk.text) for chunk in kb.chunks()]


def test_a_cluster_does_what_one_machine_does_and_outlasts_a_worker(
    cluster, small_model, tmp_path, monkeypatch
):
    (docs := tmp_path / "docs").mkdir()
    for name, text in NOTES.items():
        (docs / f"{name}.txt").write_text(text)
    (docs / "broken.pdf").write_text("not a PDF")
    here, there = KnowledgeBase(tmp_path / "here"), KnowledgeBase(tmp_path / "there")
    alone = here.ingest(docs, index_only=True)
    spread = there.ingest(docs, index_only=True, ray=cluster)
    assert spread.failures == alone.failures != []
    assert contents(there) == contents(here)
    scores = [[hit.score for hit in kb.search("How heavy is the bell?")] for kb in (there, here)]
    assert scores[0] == pytest.approx(scores[1], abs=0.05)

    store, stored, killed = Store(there.folder), [], []
    store.update(labeller="small")
    put = store.put_labelling

    def put_and_kill(record, pairs):
        stored.append(record.chunk)
        put(record, pairs)
        while not killed:  # one that is in the middle of a chunk
            for process in psutil.Process().children(recursive=True):
                if process.status() == "running" and "_Worker" in "".join(process.cmdline()):
                    process.kill()
                    killed.append(process)
                    break
            time.sleep(0.01)

    monkeypatch.setattr(store, "put_labelling", put_and_kill)
    load = partial(local_teacher, [ModelRef(str(small_model))], Prompts())
    with open_workers(cluster, None) as workers:
        assert workers.count == 2
        label(store, MaskedCorpus(store), load, math.inf, 0, workers)
    assert sorted(stored) == sorted(chunk.id for chunk in store.chunks())

    own = Store(here.folder)
    own.update(labeller="small")
    label(own, MaskedCorpus(own), load, math.inf, 0)
    questions = [{pair.question for pair in kb.pairs()} for kb in (store, own)]
    assert len(questions[0]) == len(store.pairs())
    assert questions[0] & questions[1]


@pytest.mark.parametrize("form", ["127.0.0.1:{}", "127.0.0.1", "ray://127.0.0.1:{}"])
def test_a_wrong_address_fails_at_once_and_makes_nothing(form, tmp_path):
    (tmp_path / "a.txt").write_text(NOTES["lamp"])
    with pytest.raises(KBError, match="no Ray cluster at"):
        KnowledgeBase(tmp_path / "kb").ingest(tmp_path / "a.txt", ray=form.format(free_port()))
    assert not (tmp_path / "kb").exists()
