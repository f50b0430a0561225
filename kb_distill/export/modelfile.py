"""The Modelfile that has Ollama prompt a student as it was trained, and stop after its answer."""

import re
from typing import Any

from kb_distill.core.errors import KBError
from kb_distill.export.student import MAX_ANSWER_TOKENS

_SLOT = "\ue000"


def modelfile(gguf_name: str, tokenizer: Any, system: str) -> str:
    lines = [
        f"FROM ./{gguf_name}",
        f"TEMPLATE {_quoted(_template(tokenizer))}",
        f"SYSTEM {_quoted(system)}",
        f"PARAMETER stop {_quoted(tokenizer.eos_token)}",
        f"PARAMETER num_predict {MAX_ANSWER_TOKENS}",
        "PARAMETER temperature 0",
        # Ollama's OpenAI route sets a temperature of its own.
        "PARAMETER top_k 1",
        # Its default penalises the very copying from the passage that the student is for.
        "PARAMETER repeat_penalty 1",
    ]
    return "\n".join(lines) + "\n"


def _template(tokenizer: Any) -> str:
    """In Go's template language, from what the model's Jinja puts round each message."""

    def between(*roles: str) -> list[str]:
        messages = [{"role": role, "content": _SLOT} for role in roles]
        text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        return [re.sub(r"{(?={|$)", '{{ "{" }}', piece) for piece in text.split(_SLOT)]

    start, after_system, after_user = between("system", "user")
    after_reply = between("system", "user", "assistant", "user")[-2]
    return (
        start + "{{ .System }}" + after_system + "{{ range .Messages }}"
        '{{ if eq .Role "user" }}{{ .Content }}' + after_user
        + '{{ else if eq .Role "assistant" }}{{ .Content }}' + after_reply
        + "{{ end }}{{ end }}"
    )  # fmt: skip


def _quoted(text: str) -> str:
    if '"""' in text:
        raise KBError(
            'A Modelfile cannot hold """, which the student\'s system prompt or chat template has. '
            "Export it as hf, or take that out of student_system.jinja and ingest again."
        )
    return f'"""{text}"""'
