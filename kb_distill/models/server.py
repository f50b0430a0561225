"""Chat completions from a server, whichever of the protocol's options it takes."""

import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import openai

from kb_distill.core.errors import KBError
from kb_distill.models.byte_targets import STOP, Spelling
from kb_distill.models.consent import require_confirmed
from kb_distill.text.prompting import NO_ANSWER, Message

_RETRIES = 4  # the client backs off between them, as Retry-After says
_SECONDS = 120.0  # for one reply
_TOP = 20  # the most that OpenAI, Ollama and vLLM give
_EXTRA_WORDS = 60
_THINKING_TOKENS = 2048
_THOUGHTS = re.compile(r".*</think>|^\s*<think>.*", re.DOTALL)
# A server reads a control token inside a message as that token. These are the common families'.
_CONTROL = re.compile(
    r"<(?=[|｜]|/?(?:s|think|tool_call|tool_response|bos|eos|(?:start|end)_of_turn)>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS)\])"
)
_BREAK = "\u200b"  # has no width
_OPTIONAL = ("chat_template_kwargs", "logprobs", "temperature", "seed", "max_tokens", "stream")


@dataclass(frozen=True)
class Completion:
    text: str
    finished: bool
    spelling: Spelling  # empty if the server gave no usable log-probabilities
    prompt_tokens: int | None


class Server:
    """With a knowledge base, `kb`, each request first checks that it may still be sent."""

    def __init__(self, url: str, model: str, kb: Path | None = None) -> None:
        self.url, self.model, self._kb = url, model, kb
        self.tokens = {"read": 0, "written": 0}
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",
            timeout=openai.Timeout(_SECONDS, connect=5),
            # A redirect would carry the text to an address that the user never named.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        self._refused: set[str] = set()
        self._thinking = 0
        self._lock = threading.Lock()

    def models(self) -> list[str]:
        try:
            return [model.id for model in self._client.with_options(max_retries=1).models.list()]
        except (openai.OpenAIError, ValueError, AttributeError) as error:
            raise self._explain(error) from None

    def complete(
        self,
        messages: Sequence[Message],
        max_tokens: int,
        retries: int = _RETRIES,
        watch: Callable[[str], bool] | None = None,
        **options: Any,
    ) -> Completion:
        """`options` are `temperature`, `seed` and `logprobs`.

        `watch` is given the text so far as it arrives, and returns False to hear no more.
        """
        thinking = self._thinking
        reply = self._post(messages, max_tokens + thinking, retries, options, watch)
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        with self._lock:
            self.tokens["read"] += usage.get("prompt_tokens") or 0
            self.tokens["written"] += usage.get("completion_tokens") or 0
        message, finished = choice["message"], choice.get("finish_reason") != "length"
        content = message.get("content") or ""
        text = _spoken(content)
        thought = (
            "think>" in content or message.get("reasoning") or message.get("reasoning_content")
        )
        if not finished and not thinking and (not text or (thought and not watch)):
            self._thinking = _THINKING_TOKENS
            return self.complete(messages, max_tokens, retries, watch, **options)
        spelling = _spelling((choice.get("logprobs") or {}).get("content") or [], text)
        return Completion(text, finished and bool(text), spelling, usage.get("prompt_tokens"))

    def _post(
        self,
        messages: Sequence[Message],
        most: int,
        retries: int,
        options: dict[str, Any],
        watch: Callable[[str], bool] | None,
    ) -> dict[str, Any]:
        client = self._client.with_options(max_retries=retries)
        plain = [
            {"role": m.role, "content": _CONTROL.sub(rf"\g<0>{_BREAK}", m.content)}
            for m in messages
        ]
        while True:
            if self._kb:
                require_confirmed(self._kb, self.url)
            wanted = {"chat_template_kwargs": {"enable_thinking": False}, "max_tokens": most}
            wanted |= {"stream": True} if watch else {}
            body = {k: v for k, v in (wanted | options).items() if k not in self._refused}
            body |= {"top_logprobs": _TOP} if "logprobs" in body else {}
            body |= {} if "max_tokens" in body else {"max_completion_tokens": most}
            request = {"model": self.model, "messages": plain}
            try:
                post = partial(
                    client.post, "/chat/completions", cast_to=object, body=request | body
                )
                reply: Any
                if watch:
                    reply = _gathered(post(stream=True, stream_cls=openai.Stream[object]), watch)
                else:
                    reply = post()
                if not isinstance(reply["choices"][0]["message"], dict):
                    raise TypeError
                return reply
            except (openai.OpenAIError, ValueError, LookupError, TypeError) as error:
                rejected = getattr(error, "status_code", None) in (400, 403, 422)
                named = [name for name in _OPTIONAL if name in body and name in _said(error)]
                if not (rejected and named):
                    raise self._explain(error) from None  # its text may repeat the key
                self._refused.add(named[0])

    def _explain(self, error: Exception) -> KBError:
        status = getattr(error, "status_code", None)
        if status in (401, 403):
            return KBError(f"{self.url} refused the key. Put the right one in $OPENAI_API_KEY.")
        said = (_said(error).replace(self._key, "[key]") if self._key else _said(error))[:300]
        if status == 404:
            return KBError(
                f"{self.url} does not know the model {self.model}, or is not the API's base "
                f"({said}). Check --teacher, and that the URL ends as in /v1."
            )
        if isinstance(error, openai.OpenAIError):
            return KBError(f"The teacher at {self.url} failed ({said}). Check it, and try again.")
        return KBError(f"The reply from {self.url} is not that of an OpenAI-compatible server.")


def with_request(messages: Sequence[Message], request: str) -> list[Message]:
    return [*messages[:-1], replace(messages[-1], content=f"{messages[-1].content}\n{request}")]


def declines(text: str) -> bool:
    return NO_ANSWER.strip("[]") in text.lower()


def check_server(server: Server) -> None:
    """A wrong address, key or model fails here, in seconds."""
    server.complete([Message("user", "Reply with the word yes.")], 8, retries=1)


def check_context(server: Server, longest: Sequence[Message]) -> None:
    """Ollama cuts a long prompt and still answers, but then its count of tokens stops growing."""
    longer = with_request(longest, " ".join(["again"] * _EXTRA_WORDS))
    before, after = (server.complete(messages, 8).prompt_tokens for messages in (longest, longer))
    words = sum(len(message.content.split()) for message in longest)
    if before and after and (before < words or after - before < _EXTRA_WORDS / 2):
        raise KBError(
            f"{server.url} cuts prompts short: it read only {after} tokens of a longer one. "
            "Give it a context of 4096 or more (for Ollama, set OLLAMA_CONTEXT_LENGTH)."
        )


def _spoken(content: str) -> str:
    return _THOUGHTS.sub("", content).strip().replace(_BREAK, "")


def _gathered(stream: "openai.Stream[Any]", watch: Callable[[str], bool]) -> Any:
    """A stream's events, as the reply that they add up to. A server may also send just that."""
    with stream:
        if "event-stream" not in stream.response.headers.get("content-type", ""):
            return json.loads(stream.response.read())
        content, finish = "", "length"  # until the server says that it is done
        for choice in (choice for event in stream for choice in event.get("choices") or ()):
            content += (choice.get("delta") or {}).get("content") or ""
            finish = choice.get("finish_reason") or finish
            if not watch(_spoken(content)):
                break
    return {"choices": [{"message": {"content": content}, "finish_reason": finish}]}


def _said(error: Exception) -> str:
    if isinstance(error, openai.APIStatusError):
        return f"{error.status_code} {error.response.text}"
    return str(error)


def _spelling(entries: list[dict[str, Any]], text: str) -> Spelling:
    """The entries that spell `text`, which may have thoughts before them."""

    def spelt(entry: dict[str, Any]) -> bytes:
        # Bytes, since a token can be half a character. Control tokens only ever end an answer.
        data = bytes(entry.get("bytes") or entry["token"].encode(errors="replace"))
        return STOP if re.fullmatch(rb"<\|.*\|>|</s>", data) else data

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
