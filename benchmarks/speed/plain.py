"""What a user would write with the usual libraries: the baselines."""

import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback

from kb_distill.core.chunk import Chunk
from kb_distill.models.hardware import float_type
from kb_distill.teaching import checks
from kb_distill.text.prompting import Message
from kb_distill.training.stepping import LORA

# One request for several pairs is the cheap way here: without a shared cache, our own prompts
# would have the examples read again for every pair.
_WRITE = (
    "Passage: {}\n\nWrite five short questions about this passage, each with an answer of a few "
    "words copied from it. Use the form\nQ: ...\nA: ..."
)
_EXAMPLE = (
    "The Marlow Viaduct, designed by Edith Crane, opened in 1884. Its 23 arches of red sandstone "
    "cross the Ash valley.",
    "Q: Who designed the Marlow Viaduct?\nA: Edith Crane\nQ: When did the viaduct open?\nA: 1884\n"
    "Q: How many arches has the viaduct?\nA: 23\nQ: What are its arches made of?\n"
    "A: red sandstone\nQ: What does the viaduct cross?\nA: the Ash valley",
)
_ANSWER = "{}\n\nQuestion: {}\nReply with the shortest words of the text that answer it."


class PlainTeacher:
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)

    @torch.inference_mode()
    def label(self, chunks: Sequence[Chunk]) -> int:
        """One batched `generate`, then a forward pass for each pair. Returns how many are kept.

        Its pairs face our checks on a draft, but not the second answer, which drops many of ours.
        """
        asks = [[_WRITE.format(_EXAMPLE[0]), _EXAMPLE[1], _WRITE.format(c.text)] for c in chunks]
        kept = 0
        for chunk, reply in zip(chunks, self._generate(asks, 130), strict=True):
            for question, answer in set(re.findall(r"Q: (.+\?)\s*A: (.+)", reply)):
                if checks.check_draft(question, answer, chunk) is None:
                    prompt = self._encode([[_ANSWER.format(chunk.text, question)]])["input_ids"]
                    target = self._tokenizer(answer, return_tensors="pt")["input_ids"]
                    tokens, wanted = torch.cat([prompt, target], dim=1), target.shape[1] + 1
                    self._model(tokens, logits_to_keep=wanted).logits.log_softmax(-1).topk(32)
                    kept += 1
        return kept

    def answer(self, question: str, chunks: Sequence[Chunk]) -> str:
        passages = "\n\n".join(chunk.text for chunk in chunks)
        return self._generate([[_ANSWER.format(passages, question)]], 32)[0]

    def _generate(self, conversations: list[list[str]], most: int) -> list[str]:
        inputs = self._encode(conversations)
        output = self._model.generate(**inputs, max_new_tokens=most, do_sample=False)
        replies = output[:, inputs["input_ids"].shape[1] :]
        return self._tokenizer.batch_decode(replies, skip_special_tokens=True)

    def _encode(self, conversations: list[list[str]]) -> Any:
        roles = ("user", "assistant")
        messages = [
            [{"role": roles[turn % 2], "content": text} for turn, text in enumerate(conversation)]
            for conversation in conversations
        ]
        return self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, padding=True, return_tensors="pt"
        )


def sft_pairs_a_second(student: Path, pairs: Sequence[tuple[list[Message], str]]) -> float:
    """TRL at its best here: our float type, no gradient checkpointing, the first step not timed."""
    from trl import SFTConfig, SFTTrainer

    batch, ends = 4, []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.monotonic())

    rows = [
        {"prompt": list(map(vars, prompt)), "completion": [vars(Message("assistant", answer))]}
        for prompt, answer in pairs[: len(pairs) // batch * batch]
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = SFTConfig(
            folder,
            use_cpu=True,
            bf16=float_type() == torch.bfloat16,
            gradient_checkpointing=False,
            per_device_train_batch_size=batch,
            num_train_epochs=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        SFTTrainer(
            AutoModelForCausalLM.from_pretrained(student, dtype=float_type()),
            config,
            train_dataset=Dataset.from_list(rows),
            peft_config=LoraConfig(**LORA, task_type="CAUSAL_LM"),
            callbacks=[Clock()],
        ).train()
    return batch * (len(ends) - 1) / (ends[-1] - ends[0])
