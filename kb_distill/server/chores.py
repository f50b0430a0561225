"""What chat front ends ask a model on their own behalf: a title, tags, follow-ups.

These are no questions for the book, so they are met without a model, and are not logged.
"""

import json
import re
import textwrap
from collections.abc import Callable

from kb_distill.text.wording import DECLINED

_LONGEST = 20_000  # characters of a prompt that are read
_TITLE_CHARS = 50
_UNTITLED = "A question about the documents"
# Open WebUI rewords its own, so they are told by the JSON that they ask for before any quotation.
_OPEN_WEBUI = re.compile(
    r'### Task:(?:(?!<chat_history>|<context>).)*?\{\s*"(title|tags|follow_ups|queries|text)":',
    re.DOTALL,
)
# By how the default prompts open, so that a question which only mentions a title is still asked.
_LIBRECHAT = r"(?:Provide|Please generate) a concise, 5-word-or-less title for the conversation"
_LIBRECHAT_JSON = r"Analyze this conversation and provide:\s+1\. The detected language"
_CONTINUE = r"Given the following\.\.\. please reply with a title for the chat[^\n]*"
_USERS_TURN = re.compile(r"^(?:\|\|>)?user:\s*(\S.*)", re.IGNORECASE | re.MULTILINE)


def chore(
    prompt: str, documents: Callable[[], list[str]], suggest: Callable[[str], list[str]]
) -> str | None:
    """The reply that the front end expects, or None if this is a person's question."""
    prompt = prompt.lstrip()[:_LONGEST]
    asked = _USERS_TURN.findall(prompt)
    title = _title(asked[0] if asked else "")
    if re.match(_LIBRECHAT, prompt):
        return title
    if re.match(_LIBRECHAT_JSON, prompt):
        return json.dumps({"title": title})
    if opening := re.match(_CONTINUE, prompt):
        return _title(prompt[opening.end() :])
    if not (task := _OPEN_WEBUI.match(prompt)):
        return None
    values: dict[str, Callable[[], object]] = {
        "title": lambda: title,
        "tags": lambda: [name for name in documents() if name in prompt][:3] or ["General"],
        "follow_ups": lambda: suggest("\n".join(asked)),
        "queries": lambda: asked[-1:],
        "text": str,
    }
    return json.dumps({task[1]: values[task[1]]()})


def _title(text: str) -> str:
    line = " ".join(text.strip().partition("\n")[0].strip('"').split())
    if not line or line.startswith((DECLINED, "```")):
        return _UNTITLED
    first, *rest = textwrap.wrap(line, _TITLE_CHARS)
    return first + "…" * bool(rest)
