"""Puts the routes together, behind the guard."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from kb_distill.core.errors import KBError
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server import asking, chat, health, reviewing, viewer
from kb_distill.server.access import Keys
from kb_distill.server.guard import Guard
from kb_distill.server.options import Options
from kb_distill.server.refusals import Refusal
from kb_distill.server.service import AnswerService

_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
# Not the system's table: Windows often has .js down as plain text, which browsers will not run.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def build_app(
    kb: KnowledgeBase,
    service: AnswerService,
    documents: APIRouter,
    options: Options,
    keys: Keys,
    stopping: Callable[[], bool],
) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    ask = asking.asker(service, options.queue)
    for router in (
        asking.routes(kb, service, ask),
        chat.routes(kb, service.deny, ask),
        viewer.routes(kb, service.deny),
        reviewing.routes(kb, service),
        health.routes(kb, service),
        documents,
    ):
        app.include_router(router)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> Any:
        return {"status": "ok"}

    @app.get("/")
    async def page() -> Response:
        return await static("index.html")

    @app.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in _FILES:
            raise HTTPException(404)
        return FileResponse(_FILES[name], media_type=_TYPES[_FILES[name].suffix])

    expected = Refusal, KBError, HTTPException, RequestValidationError, ClientDisconnect
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _refuse)
    return Guard(app, options, keys, service.metrics, stopping)


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            refusal = error
        case KBError():
            refusal = Refusal(400, "invalid_request", str(error))
        case HTTPException():
            message = f"{error.detail}. Questions go to POST /ask or POST /v1/chat/completions."
            refusal = Refusal(error.status_code, "unknown_route", message)
        case RequestValidationError():
            refusal = Refusal(400, "invalid_request", f"{error.errors()[0]['msg']}.")
        case ClientDisconnect():
            refusal = Refusal(499, "client_gone", "The client stopped sending.")
        case _:
            refusal = Refusal(500, "internal_error", "The server failed. Its output says why.")
    return refusal.response()
