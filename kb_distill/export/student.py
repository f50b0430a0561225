"""A version's student, as a model that needs neither its adapter nor kb-distill."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.models.engine.weights import Weights
from kb_distill.models.hub import ModelRef
from kb_distill.store.versions import Version
from kb_distill.text.prompting import NO_ANSWER, Prompts

MAX_ANSWER_TOKENS = 256
_MAX_DECLINE_TOKENS = 12
# A prompt follows the language of its passage, and so of these.
_BLANKS = {"en": ("{passage}", "{title}", "{question}"), "zh": ("{段落}", "{标题}", "{问题}")}


@dataclass(frozen=True)
class Student:
    version: Path
    base: ModelRef
    teachers: list[ModelRef]
    licences: dict[str, str]  # by role
    scorecard: Mapping[str, Any] | None
    system: str
    request: str  # the user's message, with blanks to be filled in

    @classmethod
    def of(cls, version: Path, record: Version, language: str) -> Student:
        passage, title, question = _BLANKS.get(language, _BLANKS["en"])
        system, request = Prompts(version / "prompts").student(Chunk(passage, title), question)
        facts = record.student, record.teachers, record.licences, record.scorecard
        return cls(version, *facts, system.content, request.content)

    def config(self) -> Any:
        return AutoConfig.from_pretrained(self.base.folder())

    def tokenizer(self) -> Any:
        """Its chat template defaults to what training used: our system prompt, and no thinking."""
        folder = self.base.folder()
        # As `ChatTokenizer` chooses: the Auto class can split text otherwise than this file says.
        kind = PreTrainedTokenizerFast if (folder / "tokenizer.json").exists() else AutoTokenizer
        tokenizer = kind.from_pretrained(folder)
        # JSON's escapes are also Jinja's.
        system = json.dumps({"role": "system", "content": self.system}, ensure_ascii=False)
        tokenizer.chat_template = (
            "{% set enable_thinking = false %}"
            "{% if messages[0]['role'] != 'system' %}"
            f"{{% set messages = [{system}] + messages %}}"
            "{% endif %}"
        ) + tokenizer.get_chat_template()
        return tokenizer

    def merged(self) -> Any:
        """In float32, since 16 bits would round much of the adapter away."""
        try:
            base = AutoModelForCausalLM.from_pretrained(self.base.folder(), dtype=torch.float32)
            Weights(self.base.folder(), self.version).merge_into(base)
            return base
        except (OSError, ValueError, KBError) as error:
            raise KBError(
                f"Cannot load the student in {self.version}: {error}. "
                "Restore that folder from a copy, or export another version."
            ) from error

    @torch.inference_mode()
    def warn_if_endless(self, network: Any, tokenizer: Any) -> None:
        """kb-distill reads only the first token of a refusal. Other programs wait for its end."""
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": self.request}], tokenize=False, add_generation_prompt=True
        )
        inputs = tokenizer(prompt + NO_ANSWER[0], add_special_tokens=False, return_tensors="pt")
        stop = tokenizer.eos_token_id
        output = network.generate(
            **inputs, do_sample=False, max_new_tokens=_MAX_DECLINE_TOKENS, eos_token_id=stop
        )
        if output[0, -1] != stop:
            say(
                f"Warning: this student does not stop after the {NO_ANSWER[0]} with which it "
                "declines a passage. Set a limit on tokens wherever you run it, or train a new one."
            )
