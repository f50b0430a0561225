import shutil

import datasets
import pytest
import torch
import xllamacpp
from click.testing import CliRunner
from huggingface_hub import metadata_load
from markdown_it import MarkdownIt
from peft import LoraConfig, get_peft_model
from scripted import version
from tokenizers import Regex, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedTokenizerFast,
    Qwen2Tokenizer,
)

from kb_distill import KnowledgeBase
from kb_distill.cli import main
from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.export.gguf import export_gguf
from kb_distill.export.gguf_file import check_convertible, write_gguf
from kb_distill.export.gguf_vocabulary import splitter_name
from kb_distill.export.hf import export_hf
from kb_distill.export.pairs import export_pairs
from kb_distill.export.staging import staged
from kb_distill.export.student import Student
from kb_distill.models.hub import ModelRef
from kb_distill.store import NewPair
from kb_distill.text.prompting import Prompts

TEXT = "In 1987 the pump's café log read:\n\n    flow  42.5 L/min (泵)"
CHUNK = Chunk("The pump was built in 1987 by Sulm Works.", "History")
QUESTION = "When was the pump built?"
SYSTEM = 'Answer "briefly" from the passage\\, with 100%} of its words.\nBe sûre.'
ROUNDING = 0.5  # in nats: 8 bits cost these tiny networks up to 0.2, and a wrong rotation over 3
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def tiny_config(kind, **changes):
    shape = {
        "vocab_size": 49152 + 8,
        "hidden_size": 64,
        "intermediate_size": 80,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "pad_token_id": 2,
        "bos_token_id": 1,
        "eos_token_id": 0,
    }
    return AutoConfig.for_model(kind, **shape | changes)


def tiny_network(kind, **changes):
    """With weights large enough that a mistake in attention, a bias or a norm shows."""
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(tiny_config(kind, **changes)).eval()
    for name, weight in network.named_parameters():
        torch.nn.init.normal_(weight, 1.0 if "norm" in name else 0.0, 0.15)
    return network


def make_version(folder, network, scale):
    """Returns the network with the adapter on it, unmerged."""
    torch.manual_seed(0)
    adapted = get_peft_model(network, LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, 0.0, scale)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    (folder / "prompts").mkdir()
    (folder / "prompts" / "student_system.jinja").write_text(SYSTEM, encoding="utf-8")
    return adapted.eval()


def student_in(folder, base=None, language="en"):
    record = version(
        student=ModelRef(str(base or folder.parent / "base")),
        teacher=ModelRef("owner/teacher", "abc123"),
        licences={"student": "apache-2.0", "teacher": "llama3.2"},
        scorecard={"questions": 60, "base": 55.8, "student": 77.2, "teacher": 95.8},
    )
    return Student.of(folder, record, language)


def llama_cpp(path):
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_ctx, params.n_parallel, params.warmup, params.fit_params = 256, 1, False, False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    params.hostnames, params.port = ["127.0.0.1"], 0
    return xllamacpp.Server(params)


def log_prob_error(path, network, tokenizer):
    """The largest gap between llama.cpp and transformers, over the likeliest tokens after TEXT."""
    reply = llama_cpp(path).handle_completions({"prompt": TEXT, "max_tokens": 1, "n_probs": 20})
    top = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    tokens = tokenizer.encode(TEXT, add_special_tokens=False)
    assert reply["usage"]["prompt_tokens"] == len(tokens)
    with torch.no_grad():
        wanted = network(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1].log_softmax(-1)
    return max(abs(entry["logprob"] - float(wanted[entry["id"]])) for entry in top)


@pytest.fixture(scope="module")
def words(small_model):
    return PreTrainedTokenizerFast.from_pretrained(small_model)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, words):
    """A version, and its student before merging."""
    root = tmp_path_factory.mktemp("private")
    network = tiny_network("llama")
    network.generation_config.update(do_sample=True, repetition_penalty=1.3)
    network.save_pretrained(root / "base")
    words.save_pretrained(root / "base")
    return root / "v1", make_version(root / "v1", network, scale=0.3)


@pytest.fixture(scope="module")
def exported(tmp_path_factory, tiny):
    out = tmp_path_factory.mktemp("exported")
    export_hf(
        student_in(tiny[0]),
        out,
        [f"{tiny[0].parent}/manual.pdf", "C:\\Users\\me\\faq.md", "```<b>.md"],
    )
    return out


def test_transformers_loads_the_student_with_its_adapter_merged(tiny, exported):
    network, tokens = AutoModelForCausalLM.from_pretrained(exported), torch.arange(100, 110)[None]
    with torch.no_grad():
        torch.testing.assert_close(
            network(tokens).logits, tiny[1](tokens).logits, atol=1e-4, rtol=0
        )
        with tiny[1].disable_adapter():
            assert (network(tokens).logits - tiny[1](tokens).logits).abs().max() > 0.5
    settings = network.generation_config
    assert 2 in settings.eos_token_id
    assert not settings.do_sample
    assert settings.repetition_penalty in (None, 1)


def test_the_exported_template_gives_the_training_prompt(tiny, exported, tokenizer):
    system, user = messages = Prompts(tiny[0] / "prompts").student(Chunk(TEXT, None), QUESTION)
    template = AutoTokenizer.from_pretrained(exported).apply_chat_template
    for sent in ([user], [system, user]):
        tokens = template([vars(m) for m in sent], add_generation_prompt=True, return_dict=False)
        assert tokens == tokenizer.prompt(messages)


def test_a_student_of_chinese_documents_gets_its_chinese_prompt(tiny):
    student = student_in(tiny[0], language="zh")
    system, user = Prompts(tiny[0] / "prompts").student(Chunk("水泵建于去年。", "历史"), "何时？")
    assert student.system == system.content != SYSTEM
    assert student.request.format(段落="水泵建于去年。", 标题="历史", 问题="何时？") == user.content


def test_a_student_that_declines_without_end_is_warned_of(tiny, words, capsys):
    student, network = student_in(tiny[0]), tiny_network("llama")
    student.warn_if_endless(network, words)
    assert "does not stop" in capsys.readouterr().err
    network.lm_head.bias = torch.nn.Parameter(100.0 * (torch.arange(49160) == words.eos_token_id))
    student.warn_if_endless(network, words)
    assert "does not stop" not in capsys.readouterr().err


def test_the_card_gives_the_facts_and_no_file_names_a_local_path(tiny, exported):
    card = (exported / "README.md").read_text(encoding="utf-8")
    for fact in ("manual.pdf", "faq.md", "owner/teacher@abc123", "llama3.2", "77.2", "{passage}"):
        assert fact in card
    assert "Users" not in card
    assert "&lt;b&gt;.md" in MarkdownIt().render(card)
    assert "base_model" not in metadata_load(exported / "README.md")
    for file in exported.iterdir():
        assert tiny[0].parent.name.encode() not in file.read_bytes(), file.name


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("llama", {"rope_parameters": LLAMA3_ROPE, "attention_bias": True}),
        ("qwen2", {"tie_word_embeddings": True}),
        ("qwen3", {"head_dim": 32}),
        ("smollm3", {}),
    ],
)
def test_llama_cpp_agrees_with_transformers(tmp_path, words, kind, changes):
    network = tiny_network(kind, **changes)
    write_gguf(network, words, tmp_path / "model.gguf", bits=8)
    assert log_prob_error(tmp_path / "model.gguf", network, words) < ROUNDING


def test_the_gguf_holds_the_adapter_and_has_a_modelfile(tmp_path, tiny, words):
    export_gguf(student_in(tiny[0]), tmp_path, ["manual.pdf"])
    assert log_prob_error(tmp_path / "student-Q8_0.gguf", tiny[1], words) < ROUNDING
    text = (tmp_path / "Modelfile").read_text(encoding="utf-8")
    assert text.startswith(
        "FROM ./student-Q8_0.gguf\n"
        'TEMPLATE """<|im_start|>system\n{{ .System }}<|im_end|>\n<|im_start|>user\n'
        '{{ range .Messages }}{{ if eq .Role "user" }}{{ .Content }}<|im_end|>\n'
        '<|im_start|>assistant\n{{ else if eq .Role "assistant" }}{{ .Content }}<|im_end|>\n'
        '<|im_start|>user\n{{ end }}{{ end }}"""\n'
        f'SYSTEM """{SYSTEM}"""\n'
        'PARAMETER stop """<|im_end|>"""\n'
    )


def test_a_real_model_in_four_bits_answers_and_stops(tmp_path, small_model, tokenizer):
    network = AutoModelForCausalLM.from_pretrained(small_model)
    make_version(tmp_path / "v1", network, scale=0.001)
    export_gguf(student_in(tmp_path / "v1", small_model), tmp_path / "out", [], bits=4)
    path = tmp_path / "out" / "student-Q4_0.gguf"
    assert path.stat().st_size < 0.75 * network.num_parameters()

    messages = Prompts(tmp_path / "v1" / "prompts").student(CHUNK, QUESTION)
    request = {"messages": [vars(messages[1])], "max_tokens": 100}
    reply = llama_cpp(path).handle_chat_completions(request)
    assert reply["usage"]["prompt_tokens"] == len(tokenizer.prompt(messages))
    assert reply["choices"][0]["finish_reason"] == "stop"
    assert "1987" in reply["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("kind", "changes", "named"),
    [
        ("gemma", {}, "gemma architecture"),
        ("qwen2", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, "linear"),
        ("qwen3", {"use_sliding_window": True, "max_window_layers": 2}, "sliding"),
        ("smollm3", {"no_rope_layer_interval": 2}, "every fourth"),
    ],
)
def test_what_llama_cpp_would_get_wrong_is_refused_by_name(words, kind, changes, named):
    with pytest.raises(KBError, match=named):
        check_convertible(tiny_config(kind, **changes), words)


def test_a_tokenizer_is_known_by_how_it_splits_text():
    words = Qwen2Tokenizer()
    assert splitter_name(words) == "qwen2"
    for unknown in (pre_tokenizers.Metaspace(), pre_tokenizers.Split(Regex(r"\d"), "isolated")):
        words.backend_tokenizer.pre_tokenizer = unknown
        with pytest.raises(KBError, match="Qwen2Tokenizer"):
            splitter_name(words)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("adapter_model.safetensors", "cut short", "Cannot load the student"),
        ("prompts/student_system.jinja", 'End here."""\nFROM other', "Modelfile"),
    ],
)
def test_a_version_that_cannot_be_exported_leaves_nothing(tmp_path, tiny, name, text, message):
    folder = shutil.copytree(tiny[0], tmp_path / "v1")
    (folder / name).write_text(text, encoding="utf-8")
    with pytest.raises(KBError, match=message):
        export_gguf(student_in(folder, tiny[0].parent / "base"), tmp_path / "out", [])
    assert list(tmp_path.iterdir()) == [folder]


def record(split, number, page):
    question, answer = f"Question {number}, né\u2028?", f"2020-01-0{number}"
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    facts = {"question": question, "answer": answer, "doc": "book.pdf", "page": page}
    return {"split": split, "messages": messages, **facts}


def test_datasets_loads_the_pairs_with_held_out_ones_apart(tmp_path):
    records = [record("train", 1, None), record("calibration", 2, 7), record("train", 3, None)]
    out, cache = tmp_path / "out", str(tmp_path / "cache")
    export_pairs(iter(records), out)
    first, held_out, last = [{k: v for k, v in r.items() if k != "split"} for r in records]
    loaded = datasets.load_dataset(str(out), cache_dir=cache)
    wanted = {"train": [first, last], "validation": [held_out]}
    assert {split: rows.to_list() for split, rows in loaded.items()} == wanted
    for split, rows in wanted.items():
        chats = datasets.Dataset.from_json(str(out / f"{split}.jsonl"), cache_dir=cache)
        assert chats.to_list() == [{"messages": row["messages"]} for row in rows]


def test_no_pairs_is_an_error(tmp_path):
    with pytest.raises(KBError, match="no pairs"):
        export_pairs([], tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_no_export_overwrites_anything(tmp_path, tiny):
    (tmp_path / "README.md").write_text("mine", encoding="utf-8")
    for out in (tmp_path, tmp_path / "README.md", tmp_path / "README.md" / "below"):
        for export in (export_hf, export_gguf):
            with pytest.raises(KBError, match=r"empty folder|Cannot export"):
                export(student_in(tiny[0]), out, [])
        with pytest.raises(KBError, match=r"empty folder|Cannot export"):
            export_pairs([record("train", 1, 1)], out)
    assert [file.read_text(encoding="utf-8") for file in tmp_path.iterdir()] == ["mine"]


def test_an_interrupted_export_leaves_the_folder_as_it_was(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path) as draft:
        (draft / "half").touch()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_the_command_exports_no_personal_data(tmp_path):
    kb, address = KnowledgeBase(tmp_path / "kb"), "jane.doe@example.com"
    with kb.store(create=True) as store:
        store.put_document(f"/{address}.md", "", [Chunk(f"Write to {address} today.", address)])
        store.add_pair(1, NewPair("own", f"Is {address} right?", address), train=True)
    CliRunner().invoke(main, ["export", "pairs", str(tmp_path / "out"), "--kb", str(kb.folder)])
    (record,) = datasets.load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache")["train"]
    assert "@" in record["answer"] and record["answer"] in record["messages"][1]["content"]
    assert "jane" not in str(record)
