import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM

from kb_distill import KBError
from kb_distill.models import int8
from kb_distill.models.attention import TREE_ATTENTION
from kb_distill.models.generation import Generator
from kb_distill.models.language_model import LanguageModel, load_model
from kb_distill.models.tree import TokenTree
from kb_distill.prompting import Message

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
        rows.append((expected.exp() * (expected - torch.stack(reply.log_probs))).sum(-1))
    return torch.cat(rows)


@pytest.fixture(scope="module")
def plain(small_model):
    return AutoModelForCausalLM.from_pretrained(small_model, dtype=torch.float32)


@pytest.fixture(scope="module")
def model(small_model):
    return load_model(small_model, int8=False)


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


def test_shared_and_cached_prompts_agree_with_plain_transformers(model, plain):
    generator, tokenizer = Generator(model), model.tokenizer
    longer = prompts_for(tokenizer, QUESTIONS[:1], "Rules. " + PASSAGE * 2)
    for prompts in (
        prompts_for(tokenizer, QUESTIONS),
        prompts_for(tokenizer, [QUESTIONS[0]] * 2),  # wholly cached, and twice the same
        longer + prompts_for(tokenizer, QUESTIONS[1:]),  # outgrows the cache
    ):
        assert divergences(plain, prompts, generator.generate(prompts, 8)).max() < 5e-3


@pytest.mark.parametrize("lacking", [None, "has_vnni", "has_int8"])
def test_int8_agrees_with_plain_transformers(small_model, plain, monkeypatch, lacking):
    if lacking:
        monkeypatch.setattr(int8, lacking, lambda: False)
    model = load_model(small_model)
    assert not any(isinstance(module, torch.nn.Linear) for module in model.network.modules())
    prompts = prompts_for(model.tokenizer, QUESTIONS)
    assert divergences(plain, prompts, Generator(model).generate(prompts, 10)).mean() < 0.05


@pytest.mark.parametrize("architecture", ["qwen2", "qwen3", "smollm3"])
def test_other_architectures_agree_with_plain_transformers(architecture, tokenizer):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.1}
    ids = {"vocab_size": 49152, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    plain, ours = (
        AutoModelForCausalLM.from_config(
            AutoConfig.for_model(architecture, **sizes, **heads, **ids), attn_implementation=name
        ).eval()
        for name in ("sdpa", TREE_ATTENTION)
    )
    ours.load_state_dict(plain.state_dict())
    int8.quantise(ours)
    prompts = prompts_for(tokenizer, QUESTIONS)
    replies = Generator(LanguageModel(ours, tokenizer)).generate(prompts, 4)
    assert divergences(plain, prompts, replies).max() < 5e-3


def test_a_barred_first_token_is_measured_but_not_chosen(model):
    generator, prompts = Generator(model), prompts_for(model.tokenizer, QUESTIONS[:1])
    (free,) = generator.generate(prompts, 1)
    (barred,) = generator.generate(prompts, 1, barred_first=free.tokens[0])
    assert barred.tokens != free.tokens
    expected = float(free.log_probs[0][free.tokens[0]].exp())
    assert barred.barred_probability == pytest.approx(expected, abs=0.02)


def test_a_prompt_past_the_context_is_refused(model):
    with pytest.raises(KBError, match="longer context"):
        Generator(model).generate([[5] * model.window], 1)
