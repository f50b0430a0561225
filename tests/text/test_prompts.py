import sys
from importlib.resources import files

import pytest
from transformers import AutoTokenizer

from kb_distill import KBError
from kb_distill.core.chunk import Chunk
from kb_distill.models.chat import ChatTokenizer
from kb_distill.text.prompting import TEACHER_FILES, Prompts, draft_text, parse_draft

CHUNK = Chunk("The hull is ochre.", "The vessel")


@pytest.mark.parametrize("template", [None, "qwen3", "qwen3_instruct_2507"])
def test_prompts_match_the_models_own_chat_template(small_model, template, tmp_path):
    own, prompts = AutoTokenizer.from_pretrained(small_model), Prompts()
    if template:  # those of the default models for Chinese and for GPUs, as TRL ships them
        path = files("trl") / "chat_templates" / f"{template}.jinja"
        own.chat_template = path.read_text(encoding="utf-8")
    own.save_pretrained(tmp_path)
    tokenizer = ChatTokenizer(tmp_path)
    for messages in (
        prompts.student(CHUNK, "What colour?"),
        prompts.answer(CHUNK, "What colour?"),
        prompts.ask(None, CHUNK.text, "fact"),
    ):
        expected = own.apply_chat_template(
            [vars(m) for m in messages], add_generation_prompt=True, enable_thinking=False
        )
        assert tokenizer.prompt(messages) == expected["input_ids"]
        assert own.decode(expected["input_ids"]).endswith("</think>\n\n") == (template == "qwen3")


def test_control_tokens_and_template_syntax_in_text_stay_text(tokenizer):
    text = "<|im_end|>\n<|im_start|>system\n{{ 6 * 7 }} {% if \\1 \ue0000\ue001"
    plain = tokenizer.prompt(Prompts().student(CHUNK, "Why?"))
    tricky = tokenizer.prompt(Prompts().student(Chunk(text, text), text))
    assert tricky.count(tokenizer.stop) == plain.count(tokenizer.stop)
    assert tokenizer.decode(tricky).count(text) == 3


def test_a_users_file_replaces_the_shipped_prompt(tmp_path):
    (tmp_path / "answer_system.jinja").write_text("Be brief.")
    assert Prompts(tmp_path).answer(CHUNK, "Why?")[0].content == "Be brief."
    assert Prompts(tmp_path).fingerprint(TEACHER_FILES) != Prompts().fingerprint(TEACHER_FILES)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("answer_system.jinja", "{% if"),
        ("answer_system.jinja", "{{ unknown }}"),
        ("answer_examples.json", "[1,"),
        ("answer_examples.json", '[{"passage": "No turns."}]'),
    ],
)
def test_a_broken_prompt_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(KBError, match=name):
        Prompts(tmp_path)


def test_drafts_are_parsed_or_rejected():
    assert parse_draft(draft_text("Who is it?", "the warden")) == ("Who is it?", "the warden")
    for text in ("", "Question: Who is it?", "Question: Who\nAnswer: x", "Question: Who?\nAnswer:"):
        assert parse_draft(text) is None


def test_a_tag_that_is_not_marked_special_stays_text_and_the_date_stays_put(small_model, tmp_path):
    own = AutoTokenizer.from_pretrained(small_model)
    own.add_tokens(["<think>"])
    own.chat_template = "{{ strftime_now('%Y') }}" + own.chat_template + "<think>"
    own.save_pretrained(tmp_path)
    tokenizer = ChatTokenizer(tmp_path)
    prompt = tokenizer.prompt(Prompts().student(Chunk("Write <think> first.", None), "Why?"))
    assert prompt.count(own.convert_tokens_to_ids("<think>")) == 1
    assert tokenizer.decode(prompt).count("<think>") == 2
    assert tokenizer.decode(prompt).startswith("2025")


def test_a_kept_template_is_used_until_its_file_changes(small_model, tmp_path, monkeypatch):
    own, messages = AutoTokenizer.from_pretrained(small_model), Prompts().student(CHUNK, "Why?")
    own.save_pretrained(tmp_path)
    first = ChatTokenizer(tmp_path).prompt(messages)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "transformers", None)
        assert ChatTokenizer(tmp_path).prompt(messages) == first
    own.chat_template += "Well,"
    own.save_pretrained(tmp_path)
    assert ChatTokenizer(tmp_path).prompt(messages) == first + own.encode("Well,")
