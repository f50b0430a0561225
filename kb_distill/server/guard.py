"""Stands before every route, so that a new one is closed until it is opened here."""

from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kb_distill.server.access import VARIABLES, Keys, RateLimit, host_allowed
from kb_distill.server.bodies import bounded, check_size
from kb_distill.server.metrics import Metrics
from kb_distill.server.options import Options
from kb_distill.server.refusals import Refusal

_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'"
_PAGE_POLICY = (
    f"{_POLICY}; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "frame-src 'self'; frame-ancestors 'none'"
)
# The report brings its styles and pictures inline, so it gets a frame in which no script runs.
_REPORT_FRAME = "/static/report.html"
_REPORT_POLICY = f"{_POLICY}; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        options: Options,
        keys: Keys,
        metrics: Metrics,
        stopping: Callable[[], bool],
    ) -> None:
        self._app, self._options, self._keys, self._metrics = app, options, keys, metrics
        self._limit, self._stopping = RateLimit(options.rate_limit), stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = _REPORT_POLICY if scope["path"] == _REPORT_FRAME else _PAGE_POLICY
                MutableHeaders(scope=message).update(
                    {**_HEADERS, "Content-Security-Policy": policy}
                )
                self._metrics.responses.labels(message["status"]).inc()
            await send(message)

        try:
            self._admit(scope)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send_guarded)
        else:
            await self._app(scope, bounded(scope, receive, self._stopping), send_guarded)

    def _admit(self, scope: Scope) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        if not host_allowed(headers.get("host", ""), self._options):
            message = "The server does not answer to that name. Start it with --allow-host NAME."
            raise Refusal(400, "invalid_host", message)
        if path in ("/", "/healthz") or path.startswith("/static/"):
            return
        if not (role := self._keys.role(headers.get("authorization", ""))):
            message = "The key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise Refusal(401, "invalid_api_key", message)
        if path.startswith("/admin") and role != "admin":
            message = f"That needs the admin key, which is set in {VARIABLES['admin']}."
            raise Refusal(403, "admin_key_required", message)
        # Monitoring matters most when the limit has been reached.
        if path != "/metrics" and (wait := self._limit.wait(role)):
            message = f"This key may send {self._options.rate_limit} requests a minute. Slow down."
            raise Refusal(429, "rate_limit_exceeded", message, wait=wait)
        check_size(scope, int(headers.get("content-length", 0)))
        scope.setdefault("state", {})["role"] = role
