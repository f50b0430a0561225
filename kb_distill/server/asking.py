"""The routes of the read key, OpenAI's aside."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from kb_distill.core.results import Turn
from kb_distill.core.settings import Route
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.monitoring.drift import drift
from kb_distill.review import MAX_ANSWER_CHARS
from kb_distill.server.refusals import Refusal, json_body
from kb_distill.server.replies import Reply, Sentence
from kb_distill.server.service import AnswerService, Asked
from kb_distill.server.suggestions import suggest
from kb_distill.text.question_file import as_typed

Events = AsyncGenerator[Sentence | Reply]  # the last is the reply
# Gives the first event and the rest. Unless it is told to stream, the first is the reply.
Ask = Callable[[Request, Asked, bool], Awaitable[tuple[Sentence | Reply, Events]]]

DONE = "data: [DONE]\n\n"
_DOCUMENTS = 5  # that the page shows


class Question(BaseModel):
    question: str
    route: Route = "auto"
    user: str | None = None
    history: list[Turn] = []
    written: bool = False
    stream: bool = False


class Feedback(BaseModel):
    id: str
    helpful: bool
    correction: str | None = Field(None, max_length=MAX_ANSWER_CHARS)


def asker(service: AnswerService, queue: int) -> Ask:
    # Threads of their own, so that waiting questions leave FastAPI's free for the other routes.
    waiting = ThreadPoolExecutor(queue, "question")

    async def events(request: Request, asked: Asked, stream: bool) -> Events:
        loop, ready = asyncio.get_running_loop(), asyncio.Queue[Sentence | None]()

        def send(sentence: Sentence) -> None:
            loop.call_soon_threadsafe(ready.put_nowait, sentence)

        with service.room.place():
            # The body has been read, so all that can still come is the news that the client left.
            leaving = asyncio.ensure_future(request.receive())
            leaving.add_done_callback(lambda _: asked.abandoned.set())
            reply = asyncio.wrap_future(
                waiting.submit(service.answer, asked, send if stream else None)
            )
            reply.add_done_callback(lambda _: ready.put_nowait(None))
            try:
                while sentence := await ready.get():
                    yield sentence
            finally:
                leaving.cancel()
                reply.cancel()
        yield reply.result()

    async def ask(request: Request, asked: Asked, stream: bool) -> tuple[Sentence | Reply, Events]:
        as_typed(asked.question)
        if asked.written and asked.route not in ("auto", "teacher"):
            raise Refusal(400, "invalid_request", "Only the teacher writes.", param="written")
        address = request.client.host if request.client else ""
        rest = events(request, replace(asked, user=asked.user or address), stream)
        # Awaited here, so that whatever fails before the first sentence has its own status.
        return await anext(rest), rest

    return ask


def as_events(records: Iterable[dict[str, Any]]) -> str:
    return "".join(f"data: {json.dumps(record)}\n\n" for record in records)


def event_stream(
    first: Sentence | Reply,
    rest: Events,
    as_json: Callable[[Sentence | Reply], Iterable[dict[str, Any]]],
) -> StreamingResponse:
    """Server-sent events, which end as OpenAI's do."""

    async def body() -> AsyncIterator[str]:
        async with aclosing(rest):
            yield as_events(as_json(first))
            try:
                async for event in rest:
                    yield as_events(as_json(event))
            except Refusal as refusal:
                yield as_events([refusal.as_json()])
        yield DONE

    return StreamingResponse(body(), media_type="text/event-stream")


def routes(kb: KnowledgeBase, service: AnswerService, ask: Ask) -> APIRouter:
    router = APIRouter()

    @router.post("/ask")
    async def answer(request: Request, body: Annotated[Question, json_body(Question)]) -> Any:
        def as_json(event: Sentence | Reply) -> list[dict[str, Any]]:
            return [event.as_json() if isinstance(event, Reply) else {"sentence": asdict(event)}]

        asked = Asked(body.question, body.route, body.user or "", body.history, body.written)
        first, rest = await ask(request, asked, body.stream)
        return event_stream(first, rest, as_json) if body.stream else as_json(first)[0]

    @router.post("/feedback")
    def feedback(body: Annotated[Feedback, json_body(Feedback)]) -> Any:
        if not service.log.on:
            raise Refusal(409, "log_off", "The server keeps no log, and so no feedback either.")
        correction = (body.correction or "").strip() or None
        helpful = body.helpful and not correction
        if not service.log.rate(body.id.removeprefix("chatcmpl-"), helpful, correction):
            raise Refusal(404, "not_found", "That answer is no longer in the log. Ask again.")
        service.metrics.ratings.labels(str(helpful).lower()).inc()
        return {"recorded": True}

    @router.get("/about")
    def about(request: Request) -> Any:
        with kb.store() as store:
            names = [document.name for document in store.documents()]
            examples = suggest(store, service.deny)
        return {
            "role": request.state.role,
            "logging": service.log.on,
            "documents": len(names),
            "names": [service.deny.filter(name) for name in names[:_DOCUMENTS]],
            "examples": examples,
        }

    @router.get("/metrics")
    def metrics() -> Response:
        with kb.store() as store:
            service.metrics.drifted.set((drift(store) or {}).get("drifted", False))
            service.metrics.active.set(int((store.state.active_version or "v0")[1:]))
        service.metrics.log_lost.set(service.log.lost)
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router
