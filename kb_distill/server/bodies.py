"""Holds a request's body to a size and a time."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from starlette.types import Message, Receive, Scope

from kb_distill.server.options import MAX_BODY_BYTES, MAX_CHAT_BYTES, MAX_UPLOAD_BYTES
from kb_distill.server.refusals import Refusal

_PATIENCE = 20.0  # seconds
_SLOWEST = 10_000  # bytes a second, so that a body cannot be kept open by a trickle
_LOOK_SECONDS = 0.25
_LIMITS = {
    ("POST", "/v1/chat/completions"): (MAX_CHAT_BYTES, "Start a new conversation."),
    ("PUT", "/admin/documents"): (MAX_UPLOAD_BYTES, "Add it with `kb-distill ingest PATH`."),
}


def check_size(scope: Scope, size: int) -> None:
    most, remedy = _LIMITS.get((scope["method"], scope["path"]), (MAX_BODY_BYTES, "Send less."))
    if size > most:
        raise Refusal(413, "request_too_large", f"The request is over {most >> 20} MiB. {remedy}")


def bounded(scope: Scope, receive: Receive, stopping: Callable[[], bool]) -> Receive:
    received, complete, deadline = 0, False, time.monotonic() + _PATIENCE

    async def receive_bounded() -> Message:
        nonlocal received, complete, deadline
        if complete:  # all that can still come is the news that the client left
            return await receive()
        while time.monotonic() < deadline:
            with suppress(asyncio.TimeoutError):
                message = await asyncio.wait_for(receive(), _LOOK_SECONDS)
                size, complete = len(message.get("body", b"")), not message.get("more_body")
                check_size(scope, received := received + size)
                deadline = min(deadline + size / _SLOWEST, time.monotonic() + _PATIENCE)
                if complete or not stopping():
                    return message
            if stopping():
                raise Refusal(503, "stopping", "The server is stopping. Send it again later.")
        raise Refusal(408, "request_timeout", "The body came too slowly. Send it again.")

    return receive_bounded
