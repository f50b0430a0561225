import json
import shutil
import time

import numpy as np
import pytest
from click.testing import CliRunner

from kb_distill import KBError, KnowledgeBase
from kb_distill.cli import main
from kb_distill.core.settings import Settings
from kb_distill.models.hub import ModelRef
from kb_distill.pipeline.sweep import HARD, Candidate, candidates, judge
from kb_distill.report.terminal import show_sweep
from kb_distill.store import NewPair

SOFT, SOFTER = Candidate(0.7, 1.0), Candidate(0.3, 2.0)


def seeds(*rights):
    """For each seed, 100 answers of which the first so many are right."""
    return [[float(question < right) for question in range(100)] for right in rights]


def run(folder, *arguments):
    arguments = ["tune", "--kb", str(folder), *map(str, arguments)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_hard_labels_are_always_tried_once():
    assert candidates([0.7], [1]) == candidates([1, 0.7, 0.7], [1]) == [HARD, SOFT]
    assert len(candidates([1, 0.7, 0.3], [1, 2])) == 5


@pytest.mark.parametrize(
    ("soft", "softer", "winner"),
    [
        (seeds(70, 71, 69), seeds(80, 79, 81), SOFTER),
        (seeds(30, 31, 29), seeds(20, 21, 19), HARD),
        (seeds(51, 50, 52), seeds(20, 21, 19), None),
        (seeds(50, 50, 50), seeds(50, 50, 50), None),
        (seeds(95, 45, 50), seeds(50, 50, 50), None),  # one lucky seed
    ],
)
def test_a_winner_must_stand_out_from_the_noise(soft, softer, winner):
    result = judge({HARD: seeds(50, 50, 50), SOFT: soft, SOFTER: softer})
    assert result["options"] == (winner and winner.options)
    shown = show_sweep(result | {"steps": 8, "questions": 100, "seeds": 3})
    assert (f"kb-distill ingest {winner.options}" if winner else "within noise") in shown


def test_a_sweep_of_equal_candidates_seldom_finds_a_winner():
    rng, tried = np.random.default_rng(0), candidates([0.3, 0.5, 0.7], [1, 2, 4])
    sweeps = ({c: rng.integers(0, 2, (1, 60)).tolist() for c in tried} for _ in range(100))
    assert sum(judge(scores)["options"] is not None for scores in sweeps) <= 5


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--temperatures", "1,7"], "must be one of"),
        (["--alphas", "1"], "below 1"),
        (["--alphas", "nan"], "from 0 to 1"),
        (["--alphas", "half"], "like 0.7,0.3"),
        (["--budget", "soon"], "Cannot read the budget"),
        ([], "kb-distill ingest"),
    ],
)
def test_mistakes_are_told(indexed, arguments, phrase):
    result = run(indexed.folder, *arguments)
    assert result.exit_code != 0 and phrase in result.stderr


@pytest.fixture(scope="module")
def tiny(small_model, tmp_path_factory):
    """An untrained model with the teacher's vocabulary, small enough to train in seconds."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    folder = tmp_path_factory.mktemp("tiny")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=49152, num_attention_heads=2, eos_token_id=2, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    for file in small_model.glob("tokenizer*"):
        shutil.copy(file, folder)
    return folder


@pytest.fixture
def kb(distilled, tmp_path):
    shutil.copy(distilled.folder / "kb.sqlite", tmp_path)
    with KnowledgeBase(tmp_path).store() as store:
        store.update(teachers=[ModelRef("/no/such/teacher")])
        held_out = [pair for pair in store.pairs() if pair.split == "calibration"]
        for pair in held_out:
            store.review_pair(pair.id, "rejected")
        for question in ("What is it made of?", "Who looks after it?"):
            store.add_pair(held_out[0].chunk, NewPair("fact", question, "the ferry"), train=False)
    return KnowledgeBase(tmp_path)


def test_a_sweep_trains_each_candidate_alike_and_leaves_nothing(kb, tiny, monkeypatch):
    from kb_distill.pipeline import tuning

    trained, train = [], tuning.train
    monkeypatch.setattr(tuning, "train", lambda *a, **k: trained.append(train(*a, **k)))
    monkeypatch.setattr(tuning, "_affordable_steps", lambda *_: 3)
    before = (kb.folder / "kb.sqlite").read_bytes()
    options = ["--student", tiny, "--alphas", 0.3, "--temperatures", 2, "--json"]
    result = json.loads(run(kb.folder, *options).stdout)
    runs = [(t["alpha"], t["temperature"], len(t["losses"])) for t in trained]
    assert runs == [(1, 1, 3), (0.3, 2, 3)]
    assert trained[0]["losses"] != trained[1]["losses"]
    assert (result["steps"], result["questions"], result["options"]) == (3, 2, None)
    assert (kb.folder / "kb.sqlite").read_bytes() == before
    assert {p.name for p in kb.folder.rglob("*") if p.is_file()} <= {"kb.sqlite", "ingest.lock"}


def test_a_spent_budget_is_refused_before_training(kb, tiny):
    from kb_distill.pipeline.tuning import tune

    settings = Settings(budget="1m", student=str(tiny))
    with kb.store() as store, pytest.raises(KBError, match="larger --budget"):
        tune(store, [HARD, SOFT], 1, settings, time.monotonic() - 60)
