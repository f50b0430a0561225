"""Exports a student for llama.cpp and Ollama."""

from collections.abc import Sequence
from pathlib import Path

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.export.card import write_card
from kb_distill.export.gguf_file import KINDS, check_convertible, write_gguf
from kb_distill.export.modelfile import modelfile
from kb_distill.export.staging import staged
from kb_distill.export.student import Student

_USAGE = """\
## Running it

From this folder, with Ollama or with llama.cpp:

```sh
ollama create student && ollama run student
llama-server -m {name}
```"""


def export_gguf(student: Student, out: Path, sources: Sequence[str], bits: int = 8) -> None:
    """Writes the quantised model, a Modelfile and a model card. The rest is as `export_hf`."""
    if bits not in KINDS:
        raise KBError(f"Cannot quantise to {bits} bits. Choose 8 or 4.")
    if bits == 4:
        say("Warning: a small student answers markedly worse in 4 bits than in 8.")
    name = f"student-{KINDS[bits].name}.gguf"
    with staged(out) as draft:
        tokenizer = student.tokenizer()
        check_convertible(student.config(), tokenizer)
        text = modelfile(name, tokenizer, student.system)
        # On Windows, a carriage return would otherwise end up inside the template.
        (draft / "Modelfile").write_text(text, encoding="utf-8", newline="\n")
        write_card(draft, student, sources, _USAGE.format(name=name))
        network = student.merged()
        student.warn_if_endless(network, tokenizer)
        write_gguf(network, tokenizer, draft / name, bits)
