import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from kb_distill import KBError
from kb_distill.core.lifetime import short_lived
from kb_distill.models import hardware
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.engine import int8, weights
from kb_distill.models.engine.decoder import Decoder
from kb_distill.models.engine.generation import Generator
from kb_distill.models.engine.prompt_lookup import share_guesses
from kb_distill.models.engine.transformers_network import TransformersNetwork
from kb_distill.models.engine.tree import TokenTree
from kb_distill.models.language_model import LanguageModel, load_model
from kb_distill.text.prompting import Message

PASSAGE = "The ferry is 34 metres long. Her hull is painted ochre. She carries twelve cars. " * 8
QUESTIONS = ["How long is the ferry?", "What colour is the hull?", "How many cars fit on board?"]


def prompts_for(tokenizer, questions, passage=PASSAGE):
    return [tokenizer.prompt([Message("user", f"{passage}\n{q}")]) for q in questions]


def divergences(plain, prompts, replies):
    """KL from plain transformers, reading each sequence alone, at every generated token."""
    rows = []
    for prompt, reply in zip(prompts, replies, strict=True):
        with torch.no_grad():
            logits = plain(torch.tensor([prompt + reply.tokens[:-1]])).logits[0, len(prompt) - 1 :]
        expected = logits.log_softmax(-1)
        rows.append((expected.exp() * (expected - torch.stack(reply.log_probs).cpu())).sum(-1))
    return torch.cat(rows)


@pytest.fixture(scope="module")
def plain(small_model):
    return AutoModelForCausalLM.from_pretrained(small_model, dtype=torch.float32)


@pytest.fixture(scope="module")
def model(small_model):
    return load_model(small_model)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=12), min_size=1, max_size=6))
def test_each_token_of_a_tree_sees_exactly_its_own_prefix(sequences):
    tree = TokenTree()
    paths = [tree.add(sequence) for sequence in sequences]
    mask = tree.mask(0, len(tree))
    assert len(tree) == len({tuple(s[:n]) for s in sequences for n in range(1, len(s) + 1)})
    for sequence, path in zip(sequences, paths, strict=True):
        for position, slot in enumerate(path):
            seen = mask[slot].nonzero().flatten().tolist()
            assert [tree.tokens[s] for s in seen] == sequence[: position + 1]
            assert tree.positions[slot] == position


def test_the_last_tokens_attention_is_that_of_plain_transformers(model, small_model):
    generator, (other, prompt) = Generator(model), prompts_for(model.tokenizer, QUESTIONS[:2])
    for read in (other, prompt):  # the second finds the passage in the cache
        generator.generate([read], 1)
    eager = AutoModelForCausalLM.from_pretrained(
        small_model, dtype=torch.float32, attn_implementation="eager"
    )
    with torch.no_grad():
        layers = eager(torch.tensor([prompt]), output_attentions=True).attentions
    expected = torch.cat([layer[0, :, -1] for layer in layers])
    distances = (generator.attention() - expected).abs().sum(1) / 2
    assert distances.mean() < 0.1 < (expected.roll(1, 0) - expected).abs().sum(1).mean() / 2


def tiny_model(architecture, tokenizer_folder, folder, **config):
    """Random weights, biases and norms, saved as a chat model."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.1}
    ids = {"vocab_size": 49152, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = AutoConfig.for_model(architecture, **sizes, **heads, **ids, **config)
    model = AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        if weight.ndim == 1:
            weight += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    for path in tokenizer_folder.glob("tokenizer*"):
        shutil.copy(path, folder)
    return model


@pytest.mark.parametrize("amounts", [hardware.ON_CPU, hardware.ON_GPU])
def test_shared_and_cached_prompts_agree_with_plain_transformers(
    small_model, tmp_path, monkeypatch, amounts
):
    monkeypatch.setattr(hardware, "ON_CPU", amounts)
    plain, tokenizer = tiny_model("llama", small_model, tmp_path), ChatTokenizer(tmp_path)
    generator = Generator(LanguageModel(TransformersNetwork(tmp_path, int8=False), tokenizer))
    longer = prompts_for(tokenizer, QUESTIONS[:1], "Rules. " + PASSAGE * 3)
    for prompts in (
        prompts_for(tokenizer, QUESTIONS),
        prompts_for(tokenizer, [QUESTIONS[0]] * 2),  # wholly cached, and twice the same
        longer + prompts_for(tokenizer, QUESTIONS[1:]),  # outgrows the cache
        prompts_for(tokenizer, QUESTIONS, "Rules. "),  # and shrinks it
    ):
        assert divergences(plain, prompts, generator.generate(prompts, 8)).max() < 5e-3


@pytest.mark.parametrize("lacking", [None, "has_vnni", "prefers_fbgemm", "has_int8"])
def test_int8_agrees_with_plain_transformers(small_model, plain, monkeypatch, tmp_path, lacking):
    for module in (int8, hardware) if lacking else ():
        monkeypatch.setattr(module, lacking, lambda: False)
    model = load_model(small_model, cache=tmp_path)
    prompts = prompts_for(model.tokenizer, QUESTIONS)
    assert divergences(plain, prompts, Generator(model).generate(prompts, 10)).mean() < 0.05


def test_a_single_question_gets_the_same_product_without_packing():
    torch.manual_seed(0)
    x, quantised = torch.randn(5, 128), int8.quantise(torch.randn(300, 128))
    with short_lived():
        once = int8.Int8Linear(*quantised)
    torch.testing.assert_close(once(x), int8.Int8Linear(*quantised)(x), atol=0.05, rtol=0)


@pytest.mark.parametrize("shape", [(1, 64), (16, 64), (17, 64), (3, 20)])
def test_the_kernel_for_arm_gives_the_plain_product(shape):
    torch.manual_seed(0)
    x, (weight, scales) = torch.randn(shape), int8.quantise(torch.randn(300, shape[1]))
    expected = x @ weight.float().T * scales
    torch.testing.assert_close(int8._neon(weight, scales)(x), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "smollm3", "granite"])
def test_each_architecture_agrees_with_plain_transformers(architecture, small_model, tmp_path):
    plain = tiny_model(architecture, small_model, tmp_path / "base")
    lora = LoraConfig(r=4, lora_alpha=2, target_modules="all-linear", init_lora_weights=False)
    adapted = get_peft_model(plain, lora).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    ours = load_model(tmp_path / "base", tmp_path / "adapter", tmp_path / "cache")
    on_cpu = hardware.device().type == "cpu"
    assert isinstance(ours.network, Decoder) == (on_cpu and architecture != "granite")
    prompts = prompts_for(ours.tokenizer, QUESTIONS)
    replies = Generator(ours).generate(prompts, 4)
    error = divergences(adapted, prompts, replies).mean()
    assert error < 1e-2
    with adapted.disable_adapter():
        assert divergences(adapted, prompts, replies).mean() > 5 * error


def test_weights_are_converted_once_and_a_damaged_copy_again(small_model, tmp_path):
    calls = []

    def convert():
        calls.append(1)
        return {"x": torch.ones(2)}

    source = weights.Weights(small_model)
    source.converted(tmp_path, "part", convert)
    assert source.converted(tmp_path, "part", convert)["x"].tolist() == [1, 1]
    assert len(calls) == 1
    (stored,) = tmp_path.glob("*/part.safetensors")
    stored.write_bytes(stored.read_bytes()[:-3])
    assert source.converted(tmp_path, "part", convert)["x"].tolist() == [1, 1]
    assert len(calls) == 2


def test_examples_are_read_once_on_a_machine(small_model, plain, tmp_path):
    model = load_model(small_model, cache=tmp_path)

    def tokens_read(example, question):
        network = Counted(model.network)
        generator = Generator(replace(model, network=network))
        turns = [("user", PASSAGE + example), ("assistant", "Yes."), ("user", question)]
        prompts = [generator.prompt([Message(*turn) for turn in turns])]
        assert divergences(plain, prompts, generator.generate(prompts, 1)).mean() < 0.1
        return network.tokens

    assert tokens_read("Is it long?", QUESTIONS[0]) > 150
    assert tokens_read("Is it long?", QUESTIONS[1]) < 20
    assert tokens_read("Is it red?", QUESTIONS[1]) > 150


class Counted:
    def __init__(self, network, most=10**9):
        self.network, self.window, self.most, self.passes = network, network.window, most, 0
        self.tokens = 0

    def __call__(self, tokens, positions, wanted, cache):
        if len(wanted) > self.most:
            raise torch.OutOfMemoryError
        self.passes += 1
        self.tokens += len(tokens)
        return self.network(tokens, positions, wanted, cache)


def test_guesses_save_passes_and_change_nothing(model, monkeypatch):
    def run(*expected):
        network = Counted(model.network)
        generator = Generator(LanguageModel(network, model.tokenizer))
        (reply,) = generator.generate([model.tokenizer.encode(PASSAGE)], 12, expected)
        return reply.tokens, network.passes

    tokens, passes = run()
    assert passes < 6
    assert run(tokens) == (tokens, 1)
    assert run([7, 8, 9])[0] == tokens
    monkeypatch.setattr(hardware, "ON_CPU", hardware.Batching(free_rows=0))
    assert run() == (tokens, 12)


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=20)), st.integers(-2, 16))
def test_guesses_keep_within_their_rows(sequences, rows):
    guesses = share_guesses(sequences, rows)
    assert len(guesses) == len(sequences)
    assert sum(map(len, guesses)) <= max(rows, 0)


def test_a_batch_shrinks_when_memory_runs_out(model):
    prompts = prompts_for(model.tokenizer, QUESTIONS)
    small = Generator(LanguageModel(Counted(model.network, most=1), model.tokenizer))
    alone = [Generator(model).generate([prompt], 1)[0].tokens for prompt in prompts]
    assert [reply.tokens for reply in small.generate(prompts, 1)] == alone


def test_an_improbable_reply_is_given_up(model):
    prompts = prompts_for(model.tokenizer, ["Write a long story about it."])
    (reply,) = Generator(model).generate(prompts, 50, least_log_prob=-3.0)
    last = float(reply.log_probs[-1][reply.tokens[-1]])
    assert not reply.finished and reply.log_prob < -3 <= reply.log_prob - last


def test_a_barred_first_token_is_measured_but_not_chosen(model):
    generator, prompts = Generator(model), prompts_for(model.tokenizer, QUESTIONS[:1])
    (free,) = generator.generate(prompts, 1)
    (barred,) = generator.generate(prompts, 1, barred_first=free.tokens[0])
    assert barred.tokens != free.tokens
    expected = float(free.log_probs[0][free.tokens[0]].exp())
    assert barred.barred_probability == pytest.approx(expected, abs=0.02)


def test_a_prompt_past_the_context_is_refused(model):
    with pytest.raises(KBError, match="longer context"):
        Generator(model).generate([[5] * model.network.window], 1)
