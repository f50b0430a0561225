"""Exports a student as a folder that plain transformers loads."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from transformers import GenerationConfig

from kb_distill.export.card import write_card
from kb_distill.export.staging import staged
from kb_distill.export.student import MAX_ANSWER_TOKENS, Student

_USAGE = """\
## Running it

With `prompt` in the form above, from this folder:

```python
from transformers import pipeline

reader = pipeline("text-generation", ".")
print(reader([{"role": "user", "content": prompt}], return_full_text=False)[0]["generated_text"])
```"""


def export_hf(student: Student, out: Path, sources: Sequence[str]) -> None:
    """Writes the merged model, its tokenizer and a model card. `sources` names the documents."""
    with staged(out) as draft:
        tokenizer, network = student.tokenizer(), student.merged()
        student.warn_if_endless(network, tokenizer)
        declared = network.generation_config.eos_token_id or []
        stops = {tokenizer.eos_token_id, *([declared] if isinstance(declared, int) else declared)}
        # The base model's sampling and repetition penalty would spoil copying from a passage.
        network.generation_config = GenerationConfig(
            do_sample=False,
            max_new_tokens=MAX_ANSWER_TOKENS,
            eos_token_id=sorted(stops),
            pad_token_id=tokenizer.pad_token_id,
        )
        network.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        write_card(draft, student, sources, _USAGE)
        # safetensors writes for its owner alone, which would hide the weights from a server.
        for weights in draft.glob("*.safetensors"):
            shutil.copymode(draft / "config.json", weights)
