"""Starts a server, looks after it, and stops it."""

import socket
import threading
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import uvicorn

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.monitoring.query_log import QueryLog
from kb_distill.monitoring.trial import start_trial
from kb_distill.server.access import Keys, is_loopback
from kb_distill.server.deny_list import read_deny_list
from kb_distill.server.metrics import Metrics
from kb_distill.server.options import Options

if TYPE_CHECKING:
    from kb_distill.server.service import AnswerService

_WATCH_SECONDS, _EXPIRE_SECONDS = 2, 600


class Server:
    """Listening once it is made. `run` answers until Ctrl-C, SIGTERM or `stop`."""

    def __init__(self, kb: KnowledgeBase, options: Options, keys: Keys) -> None:
        # What can be refused is, before the seconds that the models take.
        deny = read_deny_list(options.deny)
        with kb.store() as store:
            self._socket = _listen(options.host, options.port)
            if options.candidate:
                start_trial(store, options.candidate, options.share)
        if not is_loopback(options.host):
            say("Other machines can reach this server. Put a proxy with TLS in front of it.")
        from kb_distill.server.app import build_app
        from kb_distill.server.reloader import Reloader
        from kb_distill.server.service import AnswerService

        sample = options.log_sample if options.log else None
        log = QueryLog(kb.store, sample, options.log_days, keys.by_role.values())
        self.service = AnswerService(Reloader(kb), log, deny, Metrics(), options.queue)
        self.service.reloader.now()
        app = build_app(kb, self.service, options, keys)
        # No access log: it would keep who asked when, whatever the query log's settings.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
        )
        self._uvicorn = uvicorn.Server(config)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        """Questions that are under way are answered before it returns."""
        stopped = threading.Event()
        watcher = threading.Thread(target=_watch, args=(self.service, stopped))
        with closing(self._socket), closing(self.service.log):
            watcher.start()
            try:
                self._uvicorn.run([self._socket])
            finally:
                stopped.set()
                watcher.join()

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    if not host:
        raise KBError("The host is empty. Give 127.0.0.1, or 0.0.0.0 for every network.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        raise KBError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from error


def _watch(service: "AnswerService", stopped: threading.Event) -> None:
    """Meets a change before the next question does, and holds the log to its limits."""
    warmed, expired = None, None
    while not stopped.is_set():
        if expired is None or time.monotonic() > expired + _EXPIRE_SECONDS:
            service.log.expire()
            expired = time.monotonic()
        # Whatever fails here fails again for a question, whose reply reports it.
        with suppress(Exception):
            snapshot = service.reloader.now()
            service.reloader.unload_unused(snapshot)
            if snapshot != warmed:
                warmed = snapshot
                service.warm(snapshot)
        stopped.wait(_WATCH_SECONDS)
