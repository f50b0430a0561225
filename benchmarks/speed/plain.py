"""What a user would write with the usual libraries: the baselines."""

import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from measuring import measure
from peft import LoraConfig
from transformers import AutoModelForCausalLM, TrainerCallback

from kb_distill.models.hardware import float_type
from kb_distill.text.prompting import Message
from kb_distill.training.stepping import LORA

_EMBED = """
import json, sys, time, sentence_transformers
model = sentence_transformers.SentenceTransformer(sys.argv[1], device="cpu")
texts, started = json.load(open(sys.argv[2])), time.monotonic()
model.encode(texts)
print(time.monotonic() - started)
"""


def embedding_seconds(model: Path, texts: list[str], scratch: Path) -> tuple[float, float]:
    """Of a whole sentence-transformers script, and of its `encode` alone."""
    (scratch / "texts.json").write_text(json.dumps(texts), encoding="utf-8")
    command = [sys.executable, "-c", _EMBED, str(model), str(scratch / "texts.json")]
    return measure(command, scratch / "out").seconds, float((scratch / "out").read_text())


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
