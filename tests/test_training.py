import json
import math
import shutil
import time

import pytest
import torch
from safetensors.torch import load_file

from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.language_model import load_network
from kb_distill.prompting import NO_ANSWER, Prompts
from kb_distill.retrieval.search import Retriever
from kb_distill.settings import Settings
from kb_distill.store import Pair, Store
from kb_distill.teaching.soft_targets import SoftTargets
from kb_distill.training import trainer
from kb_distill.training.examples import build_examples
from kb_distill.training.packing import pack

FACTS = [
    ("What colour is the ferry's hull?", "ochre", "train"),
    ("What is the vessel called?", "Patient Heron", "train"),
    ("What are the skerrins made of?", "laminated larch", "train"),
    ("What colour is the warden's cap?", "green", "test"),
]


@pytest.fixture(scope="module")
def retriever(indexed):
    return Retriever(Store(indexed.folder))


@pytest.fixture(scope="module")
def pairs(retriever, tokenizer):
    torch.manual_seed(0)
    made = []
    for number, (question, answer, split) in enumerate(FACTS):
        chunk = next(c for c in retriever.chunks if f" {answer}" in c.text)
        tokens = [*tokenizer.encode(answer), tokenizer.stop]
        logits = torch.randn(len(tokens), 49152)
        logits[range(len(tokens)), tokens] = 15
        soft = SoftTargets.of(tokens, logits.log_softmax(-1)).to_bytes()
        fingerprint = tokenizer.fingerprint
        made.append(Pair("fact", question, answer, soft, number, chunk.id, split, fingerprint))
    return made


@pytest.fixture(scope="module")
def examples(pairs, retriever, tokenizer):
    return build_examples(pairs, retriever, Prompts(), tokenizer, 1.0)


def test_held_out_passages_and_questions_stay_out_of_training(examples, pairs, tokenizer):
    assert set(examples["chunk"]) == {pair.chunk for pair in pairs if pair.split == "train"}
    assert not any("warden's cap" in tokenizer.decode(prompt) for prompt in examples["prompt"])


def test_a_distractor_teaches_no_answer(examples, tokenizer):
    (row,) = [row for row in examples if row["target"] == tokenizer.encode(NO_ANSWER)[:1]]
    assert "ochre" not in tokenizer.decode(row["prompt"])
    assert row["top_tokens"] == []


def test_a_student_is_never_trained_on_foreign_ids(pairs, retriever, small_model, tmp_path):
    # The same size of vocabulary, with two ids swapped.
    shutil.copy(small_model / "tokenizer_config.json", tmp_path)
    spec = json.loads((small_model / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = spec["model"]["vocab"]
    vocabulary["och"], vocabulary["re"] = vocabulary["re"], vocabulary["och"]
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec), encoding="utf-8")
    other = ChatTokenizer(tmp_path)

    examples = build_examples(pairs, retriever, Prompts(), other, 1.0)
    assert not any(examples["top_tokens"])
    assert examples[0]["target"] != SoftTargets.from_bytes(pairs[0].soft_targets).tokens.tolist()
    assert other.decode(examples[0]["target"]) == "ochre"
    assert examples[0]["target"][-1] == other.stop


def test_a_pack_has_the_loss_of_its_examples_read_alone(examples, small_model):
    network, rows = load_network(small_model, torch.float32, "sdpa"), list(examples)
    total = weight = 0
    with torch.no_grad():
        for row in rows:
            target = row["target"]
            logits = network(torch.tensor([row["prompt"] + target[:-1]])).logits[0, -len(target) :]
            mean = torch.nn.functional.cross_entropy(logits, torch.tensor(target))
            total += mean * math.sqrt(len(target))
            weight += math.sqrt(len(target))
        packed = trainer.pack_loss(network, pack(rows), Settings(alpha=1.0))
    assert len(pack(rows).tokens) < 0.7 * sum(len(row["prompt"]) for row in rows)
    assert float(packed) == pytest.approx(float(total / weight), rel=1e-3)


def run(student, examples, folder, start=None, deadline=math.inf, epochs=2):
    settings = Settings(epochs=epochs)
    done = trainer.train(
        student, start, examples, settings, deadline, folder.with_suffix(".pt"), folder
    )
    return done, load_file(folder / "adapter_model.safetensors")


def test_a_resumed_run_equals_an_unbroken_one(examples, small_model, tmp_path, monkeypatch):
    unbroken, expected = run(small_model, examples, tmp_path / "unbroken")
    assert sum(unbroken["losses"][2:]) < sum(unbroken["losses"][:2])

    steps = []

    def interrupted_once(rows):
        steps.append(rows)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return pack(rows)

    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "pack", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(small_model, examples, tmp_path / "resumed")
    resumed, weights = run(small_model, examples, tmp_path / "resumed")
    assert len(steps) == len(unbroken["losses"]) + 1
    assert resumed == unbroken
    torch.testing.assert_close(weights, expected)


def test_with_no_time_left_a_run_keeps_what_it_started_from(examples, small_model, tmp_path):
    first, _ = run(small_model, examples, tmp_path / "first", epochs=3)
    past = time.monotonic()
    short, _ = run(small_model, examples, tmp_path / "short", tmp_path / "first", past)
    assert len(short["losses"]) == 1
    assert short["losses"][0] < 0.8 * first["losses"][0]
