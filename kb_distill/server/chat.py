"""OpenAI's chat completions. Only what users asked is read: no message can instruct a model."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel

from kb_distill.core.results import Turn
from kb_distill.core.settings import ROUTES
from kb_distill.server.asking import Ask, event_stream
from kb_distill.server.markdown import Renderer
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.server.replies import Reply, Sentence
from kb_distill.server.service import Asked
from kb_distill.text.wording import DECLINED

_WRITTEN = "kb-distill-written"
MODELS = {"kb-distill" if route == "auto" else f"kb-distill-{route}": route for route in ROUTES}
MODELS[_WRITTEN] = "auto"
_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}  # strict clients need it


class Part(BaseModel):
    text: str | None = None


class Message(BaseModel):
    role: str
    content: str | list[Part | str] | None = None

    @property
    def text(self) -> str:
        parts = self.content if isinstance(self.content, list) else [self.content]
        return "\n".join(filter(None, (p.text if isinstance(p, Part) else p for p in parts)))


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Completion(BaseModel):
    messages: list[Message]
    model: str | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = None
    safety_identifier: str | None = None


def routes(ask: Ask) -> APIRouter:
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

    @router.post("/chat/completions")
    async def complete(request: Request, body: Annotated[Completion, json_body(Completion)]) -> Any:
        *history, latest = _turns(body.messages)
        # Many front ends insist on a name of their own, such as gpt-4o.
        name = body.model if body.model in MODELS else "kb-distill"
        user = body.user or body.safety_identifier or ""
        asked = Asked(latest.question, MODELS[name], user, history, written=name == _WRITTEN)
        first, rest = await ask(request, asked, bool(body.stream))
        head = {"id": f"chatcmpl-{asked.id}", "created": int(time.time()), "model": name}
        if isinstance(first, Reply) and not body.stream:
            message = {"role": "assistant", "content": Renderer().rest(first.answer, first.notice)}
            choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
            whole = {"object": "chat.completion", "choices": [choice], "usage": _USAGE}
            return first.as_json() | head | whole
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return event_stream(first, rest, _Chunks(head, with_usage))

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


class _Chunks:
    """Turns one reply's events into OpenAI's chunks."""

    def __init__(self, head: dict[str, Any], with_usage: bool) -> None:
        self._head, self._with_usage = head | {"object": "chat.completion.chunk"}, with_usage
        self._renderer, self._begun = Renderer(), False

    def __call__(self, event: Sentence | Reply) -> Iterator[dict[str, Any]]:
        if not self._begun:
            self._begun = True
            yield self._chunk({"role": "assistant", "content": ""})
        if isinstance(event, Sentence):
            text = self._renderer.sentence(event.text, event.layout, event.sources)
            yield self._chunk({"content": text})
            return
        for line in self._renderer.rest(event.answer, event.notice).splitlines(keepends=True):
            yield self._chunk({"content": line})
        yield event.as_json() | self._chunk({}, "stop")
        if self._with_usage:
            yield self._head | {"choices": [], "usage": _USAGE}

    def _chunk(self, delta: dict[str, str], finish: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return self._head | {"choices": [choice]}
