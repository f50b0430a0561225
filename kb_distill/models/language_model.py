"""Loads a chat model, ready to generate."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import AutoModelForCausalLM

from kb_distill.errors import KBError
from kb_distill.models.attention import TREE_ATTENTION
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.int8 import quantise


@dataclass(frozen=True)
class LanguageModel:
    network: Any
    tokenizer: ChatTokenizer

    @property
    def window(self) -> int:
        """The most tokens that a prompt and its reply may have together."""
        return int(self.network.config.max_position_embeddings)


def load_network(folder: Path, dtype: torch.dtype | str, attention: str) -> Any:
    try:
        return AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, attn_implementation=attention
        )
    except (OSError, ValueError) as error:
        raise KBError(
            f"Cannot load a language model from {folder}: {str(error).splitlines()[0]} "
            "Choose a chat model that transformers can load, with safetensors weights."
        ) from error


def load_model(folder: Path, adapter: Path | None = None, *, int8: bool = True) -> LanguageModel:
    """The model in `folder` with `adapter` merged in and then quantised."""
    tokenizer = ChatTokenizer(folder)
    # A merge in 16 bits would round much of the adapter away.
    network = load_network(
        folder, "auto" if int8 and not adapter else torch.float32, TREE_ATTENTION
    )
    if adapter:
        from peft import PeftModel

        network = PeftModel.from_pretrained(network, adapter).merge_and_unload()
    if int8 and adapter:
        quantise(network)
    elif int8:
        quantise(network, partial(_read_weight, folder))
    return LanguageModel(network.eval(), tokenizer)


def _read_weight(folder: Path, name: str) -> torch.Tensor | None:
    """Maps the file anew for one weight, so that its pages are let go of with the tensor.

    Through the model's own mapping, the whole 16-bit file would stay resident beside its int8 copy.
    """
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            if name in file.keys():  # noqa: SIM118 (it is no mapping)
                return file.get_tensor(name)
    return None
