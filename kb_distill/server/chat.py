"""OpenAI's chat completions. Only what users asked is read: no message can instruct a model."""

import secrets
import time
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from kb_distill.core.results import Turn
from kb_distill.core.settings import ROUTES
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server.asking import DONE, Ask, as_events, event_stream
from kb_distill.server.chores import chore
from kb_distill.server.deny_list import DenyList
from kb_distill.server.markdown import Renderer
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.server.replies import Reply, Sentence
from kb_distill.server.service import Asked
from kb_distill.server.suggestions import suggest
from kb_distill.text.wording import DECLINED

_WRITTEN = "kb-distill-written"
MODELS = {"kb-distill" if route == "auto" else f"kb-distill-{route}": route for route in ROUTES}
MODELS[_WRITTEN] = "auto"
_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}  # strict clients need it
_ONLY_TEXT = "Pictures and files are not read here. Ask about the documents in words."


class Part(BaseModel):
    text: str | None = None


class Message(BaseModel):
    role: str
    content: str | list[Part | str] | None = None

    @property
    def text(self) -> str:
        parts = self.content if isinstance(self.content, list) else [self.content]
        return "\n".join(filter(None, (p.text if isinstance(p, Part) else p for p in parts)))

    @property
    def is_only_attachments(self) -> bool:
        parts = self.content if isinstance(self.content, list) else []
        return not self.text.strip() and any(isinstance(p, Part) and p.text is None for p in parts)


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Completion(BaseModel):
    messages: list[Message] = Field(max_length=10_000)
    model: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = None
    safety_identifier: str | None = None


def routes(kb: KnowledgeBase, deny: DenyList, ask: Ask) -> APIRouter:
    router = APIRouter(prefix="/v1")
    made = {"object": "model", "created": int(time.time()), "owned_by": "kb-distill"}

    @router.get("/models")
    async def models() -> Any:
        return {"object": "list", "data": [{"id": name, **made} for name in MODELS]}

    @router.get("/models/{name}")
    async def model(name: str) -> Any:
        if name not in MODELS:
            raise Refusal(404, "model_not_found", f"The models are {', '.join(MODELS)}.")
        return {"id": name, **made}

    def documents() -> list[str]:
        with kb.store() as store:
            return [deny.filter(document.name) for document in store.documents()]

    def follow_ups(after: str) -> list[str]:
        with kb.store() as store:
            return suggest(store, deny, after)

    @router.post("/chat/completions")
    async def complete(request: Request, body: Annotated[Completion, json_body(Completion)]) -> Any:
        # Many front ends insist on a name of their own, such as gpt-4o.
        name = body.model if body.model in MODELS else "kb-distill"
        last = body.messages[-1] if body.messages else Message(role="")
        said = await run_in_threadpool(chore, last.text, documents, follow_ups)
        if last.role == "user" and last.is_only_attachments:
            said = _ONLY_TEXT
        if said is not None:
            return _Response(body, name, secrets.token_hex(12)).plain(deny.filter(said))
        *history, latest = _turns(body.messages)
        user = body.user or body.safety_identifier or ""
        history = [turn for turn in history if turn.question.strip()]
        asked = Asked(latest.question, MODELS[name], user, history, written=name == _WRITTEN)
        first, rest = await ask(request, asked, bool(body.stream))
        response = _Response(body, name, asked.id)
        if isinstance(first, Reply) and not body.stream:
            return first.as_json() | response.whole(Renderer().rest(first.answer, first.notice))
        return event_stream(first, rest, response.chunks)

    return router


def _turns(messages: list[Message]) -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        if message.role == "user":
            turns.append(Turn(message.text))
        elif message.role == "assistant" and turns and not message.text.startswith(DECLINED):
            turns[-1] = Turn(turns[-1].question, message.text.partition("\n")[0])
    if not turns:
        raise Refusal(
            400, "no_question", "No message has the role user. Add one.", param="messages"
        )
    return turns


class _Response:
    """One reply in OpenAI's shapes."""

    def __init__(self, body: Completion, model: str, id: str) -> None:
        self._head = {"id": f"chatcmpl-{id}", "created": int(time.time()), "model": model}
        self._stream = body.stream
        self._with_usage = bool(body.stream_options and body.stream_options.include_usage)
        self._renderer, self._begun = Renderer(), False

    def plain(self, text: str) -> Any:
        """Text that is not from the documents, and so has none of a reply's fields."""
        if not self._stream:
            return self.whole(text)
        chunks = [*self._opening(), self._chunk({"content": text}), *self._closing({})]
        return Response(as_events(chunks) + DONE, media_type="text/event-stream")

    def whole(self, text: str) -> dict[str, Any]:
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _USAGE}

    def chunks(self, event: Sentence | Reply) -> Iterator[dict[str, Any]]:
        yield from self._opening()
        if isinstance(event, Sentence):
            text = self._renderer.sentence(event.text, event.layout, event.sources)
            yield self._chunk({"content": text})
            return
        for line in self._renderer.rest(event.answer, event.notice).splitlines(keepends=True):
            yield self._chunk({"content": line})
        yield from self._closing(event.as_json())

    def _opening(self) -> Iterator[dict[str, Any]]:
        if not self._begun:
            self._begun = True
            yield self._chunk({"role": "assistant", "content": ""})

    def _closing(self, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield fields | self._chunk({}, "stop")
        if self._with_usage:
            yield self._chunk({}) | {"choices": [], "usage": _USAGE}

    def _chunk(self, delta: dict[str, str], finish: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}
