"""The text and log-probabilities of a server's reply, without its thoughts and control tokens."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import openai

from kb_distill.models.byte_targets import STOP, Spelling

_THOUGHTS = re.compile(r".*</think>|^\s*<think>.*", re.DOTALL)
# The tokens that end a turn in the common families. Some servers leave them in the reply.
_STOP = (
    r"<[|｜][^\s<>]+[|｜]>|\[\|\w+\|\]|\[EO[ST]\]|\[e~\["
    r"|<(?:/s|eos|EOT|turn\||end_of_(?:turn|utterance))>"
)
# A server reads a control token inside a message as that token. These are their first characters.
_CONTROL = re.compile(
    rf"(?={_STOP}).|<(?=[|｜]|/?(?:s|think|tool_call|tool_response|bos|eos|start_of_turn)>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS)\])"
)
_BREAK = "\u200b"  # has no width


@dataclass(frozen=True)
class Completion:
    text: str
    finished: bool
    spelling: Spelling  # empty if the server gave no usable log-probabilities
    prompt_tokens: int | None


def as_plain_text(text: str) -> str:
    return _CONTROL.sub(rf"\g<0>{_BREAK}", text)


def completion_of(reply: dict[str, Any]) -> Completion:
    choice = reply["choices"][0]
    text = _spoken(_joined(choice["message"].get("content")))
    spelling = _spelling((choice.get("logprobs") or {}).get("content") or [], text)
    finished = bool(text) and choice.get("finish_reason") != "length"
    return Completion(text, finished, spelling, (reply.get("usage") or {}).get("prompt_tokens"))


def has_thoughts(reply: dict[str, Any]) -> bool:
    message = reply["choices"][0]["message"]
    content = message.get("content") or ""
    counts = (reply.get("usage") or {}).get("completion_tokens_details") or {}
    return bool(
        ("think>" in content if isinstance(content, str) else any("thinking" in p for p in content))
        or message.get("reasoning")
        or message.get("reasoning_content")
        or counts.get("reasoning_tokens")
    )


def gathered(stream: openai.Stream[Any], watch: Callable[[str], bool]) -> Any:
    """A stream's events, as the reply that they add up to. A server may also send just that."""
    with stream:
        if "event-stream" not in stream.response.headers.get("content-type", ""):
            return json.loads(stream.response.read())
        content, finish = "", "length"  # until the server says that it is done
        for choice in (choice for event in stream for choice in event.get("choices") or ()):
            content += _joined((choice.get("delta") or {}).get("content"))
            finish = choice.get("finish_reason") or finish
            if finish == "error":
                raise openai.APIError("Its reply broke off.", stream.response.request, body=choice)
            if finish == "content_filter" or not watch(_spoken(content)):
                break
    return {"choices": [{"message": {"content": content}, "finish_reason": finish}]}


def _joined(content: str | list[dict[str, Any]] | None) -> str:
    """Mistral's reasoning models send a list of parts, some of which are thoughts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def _spoken(content: str) -> str:
    text = re.sub(rf"(?:{_STOP})\s*$", "", _THOUGHTS.sub("", content))
    return text.strip().replace(_BREAK, "")


def _spelling(entries: list[dict[str, Any]], text: str) -> Spelling:
    """The entries that spell `text`, which may have thoughts before them."""

    def spelt(entry: dict[str, Any]) -> bytes:
        # Bytes, since a token can be half a character. Control tokens only ever end an answer.
        data = bytes(entry.get("bytes") or entry["token"].encode(errors="replace"))
        return STOP if re.fullmatch(_STOP, data.decode(errors="replace")) else data

    spelling = [
        (spelt(e), [(spelt(top), top["logprob"]) for top in e.get("top_logprobs") or [e]])
        for e in entries
        if e.get("logprob") is not None
    ]
    # Speculative decoding reports zeros, which would pass for certainty.
    if not any(log_prob for _, tops in spelling for _, log_prob in tops):
        return []
    tail = b""
    for start in reversed(range(len(spelling))):
        tail = spelling[start][0] + tail
        if text and tail.rstrip() == text.encode(errors="replace"):
            return spelling[start:]
    return []
