"""Chat completions from a server, whichever of the protocol's options it takes."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import openai

from kb_distill.core.errors import KBError
from kb_distill.models.completion import (
    Completion,
    as_plain_text,
    completion_of,
    gathered,
    has_thoughts,
)
from kb_distill.models.connection import RETRIES, Connection, said
from kb_distill.models.content_filter import Filtered, is_filtered
from kb_distill.text.prompting import NO_ANSWER, Message

_TOP, _FEWER = 20, 5  # the most that OpenAI, Ollama and vLLM give; and Azure and Alibaba
_EXTRA_WORDS = 60
_THINKING_TOKENS = 2048
_NO_THINKING: dict[str, Any] = {
    "chat_template_kwargs": {"enable_thinking": False},  # llama.cpp, vLLM
    "enable_thinking": False,  # Alibaba
    "reasoning_effort": "none",  # Ollama, OpenAI
}
_OPTIONAL = (*_NO_THINKING, "logprobs", "temperature", "seed", "max_tokens", "stream")
_REJECTED = (400, 403, 422)
# OpenAI's reasoning models say this in a 400, where others finish with `length`.
_OUT_OF_TOKENS = "Could not finish the message"
_FAULTS = (openai.OpenAIError, ValueError, LookupError, TypeError, AttributeError)


class Server:
    """With a knowledge base, `kb`, each request first checks that it may still be sent."""

    def __init__(self, url: str, model: str, kb: Path | None = None) -> None:
        self.url, self.model = url, model
        self.tokens = {"read": 0, "written": 0}
        self._connection = Connection(url, kb)
        self._refused: frozenset[str] = frozenset()
        self._thinking = 0
        self._lock = threading.Lock()

    def models(self) -> list[str]:
        client = self._connection.client.with_options(max_retries=1)
        try:
            return [model.id for model in client.models.list()]
        except _FAULTS as error:
            raise self._connection.explain(error, self.model) from None

    def complete(
        self,
        messages: Sequence[Message],
        max_tokens: int,
        retries: int = RETRIES,
        watch: Callable[[str], bool] | None = None,
        **options: Any,
    ) -> Completion:
        """`options` are `temperature`, `seed` and `logprobs`. May raise `Filtered`.

        `watch` is given the text so far as it arrives, and returns False to hear no more.
        """
        thinking = self._thinking
        plain = [{"role": m.role, "content": as_plain_text(m.content)} for m in messages]
        wanted = _NO_THINKING | options | ({"stream": True} if watch else {})
        wanted |= {"model": self.model, "messages": plain, "max_tokens": max_tokens + thinking}
        try:
            reply = self._negotiate(wanted, retries, watch)
            finish, usage = reply["choices"][0].get("finish_reason"), reply.get("usage") or {}
            with self._lock:
                self.tokens["read"] += usage.get("prompt_tokens") or 0
                self.tokens["written"] += usage.get("completion_tokens") or 0
            if finish == "content_filter":
                raise Filtered(self.url)
            completion, thought = completion_of(reply), has_thoughts(reply)
        except _FAULTS as error:
            raise self._connection.explain(error, self.model) from None  # it may repeat the key
        if finish == "length" and not thinking and (not completion.text or (thought and not watch)):
            self._thinking = _THINKING_TOKENS
            return self.complete(messages, max_tokens, retries, watch, **options)
        return completion

    def _negotiate(
        self, wanted: dict[str, Any], retries: int, watch: Callable[[str], bool] | None
    ) -> Any:
        """Gives up an option at a time. Only what led to a reply is remembered as refused."""
        refused = self._refused
        reply: Any
        while True:
            body = _without(wanted, refused)
            try:
                reply = self._post(body, retries, watch)
                break
            except openai.APIError as error:
                status, text = getattr(error, "status_code", None), said(error)
                if status in (*_REJECTED, None) and is_filtered(text):
                    raise Filtered(self.url) from None
                if status == 400 and _OUT_OF_TOKENS in text:
                    reply = {"choices": [{"message": {}, "finish_reason": "length"}]}
                    break
                if status == 429 and retries < RETRIES:
                    retries = RETRIES  # the address and the key are right, so it is worth the wait
                elif status in _REJECTED and (option := _at_fault(body, status, text)):
                    refused |= {option}
                else:
                    raise
        with self._lock:
            self._refused |= refused
        return reply

    def _post(self, body: dict[str, Any], retries: int, watch: Callable[[str], bool] | None) -> Any:
        client = self._connection.client.with_options(max_retries=retries)
        post = partial(client.post, "/chat/completions", cast_to=object)
        if not watch or "stream" not in body:
            return post(body=body)
        heard = ""

        def hear(text: str) -> bool:
            nonlocal heard
            heard = text
            return watch(text)

        stream = post(body=body, stream=True, stream_cls=openai.Stream[object])
        try:
            return gathered(stream, hear)
        except openai.APIError as error:
            if heard or is_filtered(said(error)):  # what was shown cannot be taken back
                raise
        # The client retries a whole reply, but never a stream that has begun.
        return post(body=body | {"stream": False})


def _without(wanted: dict[str, Any], refused: frozenset[str]) -> dict[str, Any]:
    body = {name: value for name, value in wanted.items() if name not in refused}
    if "logprobs" in body:
        body["top_logprobs"] = _FEWER if "top_logprobs" in refused else _TOP
    if "max_tokens" in refused:
        body["max_completion_tokens"] = wanted["max_tokens"]
    return body


def _at_fault(body: dict[str, Any], status: int | None, error: str) -> str | None:
    """The option to give up next."""
    named = next((name for name in _OPTIONAL if name in body and name in error), None)
    if named == "logprobs" and body["top_logprobs"] > _FEWER:
        return "top_logprobs"
    # A model that has to think says so in words of its own, which seldom name the option.
    guess = "reasoning_effort" if "reasoning_effort" in body and status != 403 else None
    return named or guess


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
