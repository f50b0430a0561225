import json
import math
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from engines_on_loopback import free_port
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file

from kb_distill.core.chunk import Chunk
from kb_distill.core.settings import Settings
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.engine.transformers_network import load_network
from kb_distill.models.hub import ModelRef
from kb_distill.models.soft_targets import SoftTargets
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Pair, Store
from kb_distill.text.prompting import NO_ANSWER, Prompts
from kb_distill.training import stepping, trainer
from kb_distill.training.examples import reading_examples, recall_examples
from kb_distill.training.lessons import Lesson
from kb_distill.training.loss import ANY_OTHER
from kb_distill.training.packing import pack
from kb_distill.training.stepping import LORA
from kb_distill.training.targets import Targets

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
def examples(pairs, retriever, tokenizer, small_model):
    chunks = {chunk.id: chunk for chunk in retriever.chunks}
    lessons = [Lesson(chunks[pair.chunk], pair) for pair in pairs[:3]]
    lessons.append(Lesson(lessons[2].chunk, pairs[0], own=False))
    return reading_examples(lessons, Prompts(), Targets(tokenizer, ModelRef(str(small_model)), 1.0))


@pytest.mark.parametrize(
    ("kind", "own", "silent", "declines", "soft"),
    [
        ("fact", False, None, True, 0),
        ("fact", False, 0.8, True, 2 / 3),
        ("fact", False, 0.2, False, 1 / 3),
        ("task", True, None, False, 0),
    ],
)
def test_what_has_no_phrase_teaches_only_whether_the_passage_answers(
    tokenizer, kind, own, silent, declines, soft
):
    lesson = Lesson(Chunk("Turn the key.", None), Pair(kind, "How?", "Turn the key."), own, silent)
    (row,) = reading_examples([lesson], Prompts(), Targets(tokenizer, ModelRef("unused"), 2.0))
    declining = [*tokenizer.encode(NO_ANSWER), tokenizer.stop]
    assert row["target"] == (declining if declines else [ANY_OTHER])
    assert set(row["top_tokens"][0]) == {declining[0]}
    assert sum(map(sum, row["top_probs"])) == pytest.approx(soft)
    assert pack([row]).tokens.min() >= 0


def test_a_student_is_never_trained_on_foreign_ids(pairs, small_model, tmp_path):
    # The same size of vocabulary, with two ids swapped.
    shutil.copy(small_model / "tokenizer_config.json", tmp_path)
    spec = json.loads((small_model / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = spec["model"]["vocab"]
    vocabulary["och"], vocabulary["re"] = vocabulary["re"], vocabulary["och"]
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec), encoding="utf-8")
    other = ChatTokenizer(tmp_path)

    row = Targets(other, ModelRef(str(small_model)), 1.0).of(pairs[0])
    assert row["target"] != SoftTargets.from_bytes(pairs[0].soft_targets).tokens.tolist()
    assert other.decode(row["target"]) == "ochre"
    assert row["target"][-1] == other.stop
    assert [tokens[0] for tokens in row["top_tokens"]] == row["target"]
    assert all(probabilities[0] > 0.9 for probabilities in row["top_probs"])


def test_a_teacher_padded_further_than_the_student_lends_it_no_padding(tokenizer):
    tokens, logits = [*tokenizer.encode("red"), tokenizer.stop], torch.zeros(2, 49152 + 128)
    logits[[0, 1], tokens], logits[:, -1] = 20, 19
    soft = SoftTargets.of(tokens, logits.log_softmax(-1)).to_bytes()
    pair = Pair("fact", "", "red", soft, 0, 0, "train", tokenizer.fingerprint)
    row = Targets(tokenizer, ModelRef("unused"), 1.0).of(pair)
    assert max(map(max, row["top_tokens"])) < 49152
    assert list(map(sum, row["top_probs"])) == pytest.approx([1 / (1 + 1 / math.e)] * 2, abs=0.01)


def test_closed_book_examples_have_every_wording_and_no_passage(pairs, tokenizer, small_model):
    targets = Targets(tokenizer, ModelRef(str(small_model)), 1.0)
    rows = recall_examples(pairs, {0: ["How is the hull painted?"]}, Prompts(), targets)
    prompts = {tokenizer.decode(row["prompt"]).lower(): row["target"] for row in rows}
    assert len(prompts) == len(pairs) + 1
    assert [tokenizer.decode(t) for p, t in prompts.items() if "hull" in p] == ["ochre"] * 2
    assert not any("passage" in prompt for prompt in prompts)


def gradient(model):
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])


def mean_loss(model, rows, settings):
    step = pack(rows, model.device)
    return stepping.weighted_losses(model, step, settings).sum() / step.weights.sum()


def test_passages_in_one_pass_have_the_gradient_of_each_alone(examples, small_model):
    batch = [[examples[0]], [examples[i] for i in range(1, len(examples))]]
    stepper = stepping.Stepper(model := stepping.load_student(small_model), Settings())
    stepper.together = 1
    alone, expected = stepper.backward(batch), gradient(model)
    stepper.together = 8
    assert stepper.backward(batch) == pytest.approx(alone, rel=0.03)
    assert (gradient(model) - expected).norm() < 0.1 * expected.norm()


def test_a_step_has_the_plain_gradient_in_any_number_of_parts(examples, small_model, monkeypatch):
    rows, settings = list(examples), Settings()
    torch.manual_seed(0)
    plain = get_peft_model(load_network(small_model, torch.float32, "sdpa"), LoraConfig(**LORA))
    expected = mean_loss(plain, rows, settings)
    expected.backward()
    ours = stepping.load_student(small_model)
    set_peft_model_state_dict(ours, get_peft_model_state_dict(plain))
    whole = stepping.weighted_losses

    def cramped(model, step, settings):
        if len(step.slots) == len(pack(rows).slots):
            raise torch.OutOfMemoryError
        return whole(model, step, settings)

    monkeypatch.setattr(stepping, "weighted_losses", cramped)
    (loss,) = stepping.Stepper(ours, settings).backward([rows])
    assert loss == pytest.approx(expected.item(), rel=0.03)
    assert torch.cosine_similarity(gradient(ours).cpu(), gradient(plain), dim=0) > 0.98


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
        packed = mean_loss(network, rows, Settings(alpha=1.0))
    assert len(pack(rows).tokens) < 0.7 * sum(len(row["prompt"]) for row in rows)
    assert float(packed) == pytest.approx(float(total / weight), rel=1e-3)


def run(student, examples, folder, start=None, deadline=math.inf, epochs=2, batch=None, done=0):
    settings = Settings(epochs=epochs, batch=batch)
    done = trainer.train(
        ModelRef(str(student)),
        start,
        examples,
        settings,
        deadline,
        folder.with_suffix(".pt"),
        folder,
        done=done,
    )
    return done, load_file(folder / "adapter_model.safetensors")


def test_a_resumed_run_equals_an_unbroken_one(examples, small_model, tmp_path, monkeypatch):
    unbroken, expected = run(small_model, examples, tmp_path / "unbroken")
    assert sum(unbroken["losses"][2:]) < sum(unbroken["losses"][:2])

    steps = []

    def interrupted_once(rows, where):
        steps.append(rows)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return pack(rows, where)

    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(stepping, "pack", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run(small_model, examples, tmp_path / "resumed")
    resumed, weights = run(small_model, examples, tmp_path / "resumed")
    assert len(steps) == len(unbroken["losses"]) + 1
    assert resumed == unbroken
    torch.testing.assert_close(weights, expected)


def test_two_processes_equal_one_at_the_same_batch(examples, small_model, tmp_path):
    examples.save_to_disk(tmp_path / "examples")
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launch += ["--num_processes", "2", "--main_process_port", str(free_port())]
    script = Path(__file__).with_name("distributed_process.py")
    subprocess.run([*launch, script, small_model, tmp_path], check=True)
    two = load_file(tmp_path / "two" / "adapter_model.safetensors")
    _, one = run(small_model, examples, tmp_path / "one", batch=2)
    # The B matrices start at zero, so they are all that was learnt.
    learnt = [torch.cat([w[n].flatten() for n in one if "lora_B" in n]) for w in (one, two)]
    assert (learnt[0] - learnt[1]).norm() < 0.05 * learnt[0].norm()


def test_with_no_time_left_a_run_keeps_what_it_started_from(examples, small_model, tmp_path):
    first, _ = run(small_model, examples, tmp_path / "first", epochs=4)
    past = time.monotonic()
    short, _ = run(small_model, examples, tmp_path / "short", tmp_path / "first", past)
    assert len(short["losses"]) == 1
    assert short["losses"][0] < 0.8 * first["losses"][0]
    assert short["epochs"] == 0.5
    rest, _ = run(small_model, examples, tmp_path / "rest", tmp_path / "short", done=1.5)
    assert (len(rest["losses"]), rest["epochs"]) == (1, 2)
