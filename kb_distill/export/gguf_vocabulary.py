"""Describes a tokenizer to llama.cpp, which must cut text into the tokens that the model knows."""

import json
from typing import Any

from gguf import GGUFWriter, TokenType

from kb_distill.core.errors import KBError


def _words(number: str) -> str:
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{number}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


# A GGUF file cannot hold the rules that split text into words, only llama.cpp's name for them.
_SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_words(r"\p{N}"), "ByteLevel"): "qwen2",
    (_words(r"\p{N}{1,3}"), "ByteLevel"): "llama-bpe",
}


def splitter_name(tokenizer: Any) -> str:
    described = json.loads(tokenizer.backend_tokenizer.to_str())
    first = described["pre_tokenizer"] or {"type": None}
    steps = tuple(
        step.get("pattern", {}).get("Regex", step["type"])
        for step in first.get("pretokenizers", [first])
    )
    if described["model"]["type"] != "BPE" or steps not in _SPLITTERS:
        raise KBError(
            f"Cannot write GGUF for this model's tokenizer ({type(tokenizer).__name__}): it does "
            "not split text as those of SmolLM, Qwen or Llama 3 do. Export it as hf, and give that "
            "folder to llama.cpp's convert_hf_to_gguf.py."
        )
    return _SPLITTERS[steps]


def add_vocabulary(writer: GGUFWriter, tokenizer: Any, size: int) -> None:
    """`size` is the number of embeddings, which is often rounded up from that of tokens."""
    texts = [f"[PAD{index}]" for index in range(size)]
    kinds = [TokenType.UNUSED] * size
    for text, index in tokenizer.get_vocab().items():
        if index < size:
            texts[index], kinds[index] = text, TokenType.NORMAL
            if added := tokenizer.added_tokens_decoder.get(index):
                kinds[index] = TokenType.CONTROL if added.special else TokenType.USER_DEFINED
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter_name(tokenizer))
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges])
    # The tokenizer's stop token is the one that ends answers in training; config.json's may differ.
    writer.add_eos_token_id(tokenizer.eos_token_id)
    if tokenizer.bos_token_id is not None:
        writer.add_bos_token_id(tokenizer.bos_token_id)
    # A chat template that wants a first token writes it itself.
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)
