"""OpenAI's chat completions. Only what users asked is read: no message can instruct a model."""

import json
import re
import time
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from kb_distill.server.asking import Ask
from kb_distill.server.follow_ups import Turn
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.settings import ROUTES

MODELS = {"kb-distill" if route == "auto" else f"kb-distill-{route}": route for route in ROUTES}
DECLINED = "The documents don't say."
_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}  # strict clients need it
_MARKUP = re.compile(r"[<>\[`*_\\|~$]|&#?\w+;|^\s*[#=-]|\n", re.MULTILINE)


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
        user = body.user or body.safety_identifier
        reply = await ask(request, latest.question, MODELS[name], user, history)
        head = {"id": f"chatcmpl-{reply.pop('id')}", "created": int(time.time()), "model": name}
        if body.stream:
            with_usage = bool(body.stream_options and body.stream_options.include_usage)
            events = "".join(f"data: {event}\n\n" for event in _events(head, reply, with_usage))
            return StreamingResponse([events], media_type="text/event-stream")
        message = {"role": "assistant", "content": as_markdown(reply)}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
        return {**head, "object": "chat.completion", "choices": [choice], "usage": _USAGE, **reply}

    return router


def as_markdown(reply: dict[str, Any]) -> str:
    """A chat front end shows nothing but this, so it holds the source and the route too."""
    if reply["notice"]:
        shown = [_quoted(passage["text"], passage) for passage in reply["passages"]]
        return "\n\n".join([reply["notice"], *shown])
    if reply["answer"] is None:
        return DECLINED
    shown = [_quoted(source["quote"], source) for source in reply["sources"]]
    how = f"Answered by the {reply['answered_by']}, {reply['confidence']:.0%} sure."
    return "\n\n".join([_literal(reply["answer"]), *shown, how])


def _quoted(text: str, source: dict[str, Any]) -> str:
    page = source["page"] and f"page {source['page']}"
    if source.get("printed_page") not in (None, str(source["page"])):
        page += f" (printed {source['printed_page']})"
    place = ", ".join(filter(None, (source["doc"], page, source["section"])))
    escaped = re.sub(r"([\\<\[`*_&$~#])", r"\\\1", " ".join(place.split()))
    lines = [*_literal(text).splitlines(), "", escaped]
    return "\n".join(f"> {line}".rstrip() for line in lines)


def _literal(text: str) -> str:
    """Fenced if Markdown would obey any of it. Escapes would spoil a command for a script."""
    if not _MARKUP.search(text):
        return text
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}\n{text}\n{fence}"


def _turns(messages: list[Message]) -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        if message.role == "user":
            turns.append(Turn(message.text))
        elif message.role == "assistant" and turns and message.text != DECLINED:
            turns[-1] = Turn(turns[-1].question, message.text.partition("\n")[0])
    if not turns:
        raise Refusal(
            400, "no_question", "No message has the role user. Add one.", param="messages"
        )
    return turns


def _events(head: dict[str, Any], reply: dict[str, Any], with_usage: bool) -> Iterator[str]:
    """An answer is chosen and filtered whole, so there is nothing to stream before it is ready."""
    head = head | {"object": "chat.completion.chunk"}

    def chunk(delta: dict[str, str], finish: str | None = None, **more: Any) -> str:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return json.dumps({**head, "choices": [choice], **more})

    yield chunk({"role": "assistant", "content": ""})
    for line in as_markdown(reply).splitlines(keepends=True):
        yield chunk({"content": line})
    yield chunk({}, "stop", **reply)
    if with_usage:
        yield json.dumps({**head, "choices": [], "usage": _USAGE})
    yield "[DONE]"
