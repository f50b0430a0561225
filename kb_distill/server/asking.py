"""The routes of the read key, OpenAI's aside."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.monitoring.drift import drift
from kb_distill.monitoring.learning import KIND
from kb_distill.question_file import as_typed
from kb_distill.review import MAX_ANSWER_CHARS
from kb_distill.server.desk import Asked, Desk
from kb_distill.server.follow_ups import Turn
from kb_distill.server.refusals import Refusal, json_body

# (request, question, route, user, history) to the reply's JSON
Ask = Callable[[Request, str, str, str | None, Sequence[Turn]], Awaitable[dict[str, Any]]]

_EXAMPLES, _DOCUMENTS = 3, 5  # that the page shows


class Question(BaseModel):
    question: str
    route: Literal["auto", "student", "teacher", "base"] = "auto"
    user: str | None = None
    history: list[Turn] = []


class Feedback(BaseModel):
    id: str
    helpful: bool
    correction: str | None = Field(None, max_length=MAX_ANSWER_CHARS)


def asker(desk: Desk, queue: int) -> Ask:
    # Threads of their own, so that waiting questions leave FastAPI's free for the other routes.
    waiting = ThreadPoolExecutor(queue, "question")

    async def ask(
        request: Request, question: str, route: str, user: str | None, history: Sequence[Turn]
    ) -> dict[str, Any]:
        address = request.client.host if request.client else ""
        asked = Asked(as_typed(question), route, user or address, history)
        with desk.room.place():
            # The body has been read, so all that can still come is the news that the client left.
            leaving = asyncio.ensure_future(request.receive())
            leaving.add_done_callback(lambda _: asked.abandoned.set())
            try:
                return await asyncio.wrap_future(waiting.submit(desk.answer, asked, question))
            finally:
                leaving.cancel()

    return ask


def routes(kb: KnowledgeBase, desk: Desk, ask: Ask) -> APIRouter:
    router = APIRouter()

    @router.post("/ask")
    async def answer(request: Request, body: Annotated[Question, json_body(Question)]) -> Any:
        return await ask(request, body.question, body.route, body.user, body.history)

    @router.post("/feedback")
    def feedback(body: Annotated[Feedback, json_body(Feedback)]) -> Any:
        if not desk.log.on:
            raise Refusal(409, "log_off", "The server keeps no log, and so no feedback either.")
        correction = (body.correction or "").strip() or None
        helpful = body.helpful and not correction
        if not desk.log.rate(body.id.removeprefix("chatcmpl-"), helpful, correction):
            raise Refusal(404, "not_found", "That answer is no longer in the log. Ask again.")
        desk.metrics.ratings.labels(str(helpful).lower()).inc()
        return {"recorded": True}

    @router.get("/about")
    def about(request: Request) -> Any:
        with kb.store() as store:
            names = [document.name for document in store.documents()]
            # Not the pairs that came from people, whose questions are nobody else's business.
            written = [p.question for p in store.pairs() if p.kind != KIND and p.review is None]
        short = [question for question in written if len(question) < 70]
        drawn = random.sample(short, min(len(short), 4 * _EXAMPLES))
        return {
            "role": request.state.role,
            "logging": desk.log.on,
            "documents": len(names),
            "names": [desk.deny.filter(name) for name in names[:_DOCUMENTS]],
            "examples": [text for text in drawn if desk.deny.filter(text) == text][:_EXAMPLES],
        }

    @router.get("/metrics")
    def metrics() -> Response:
        with kb.store() as store:
            desk.metrics.drifted.set((drift(store) or {}).get("drifted", False))
            desk.metrics.active.set(int((store.get("active_version") or "v0")[1:]))
        desk.metrics.log_lost.set(desk.log.lost)
        return Response(generate_latest(desk.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router
