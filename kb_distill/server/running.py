"""Starts a server, looks after it, and stops it."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.documents.ignoring import Exclusions
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.monitoring.query_log import QueryLog
from kb_distill.monitoring.trial import start_trial
from kb_distill.server.access import Keys, is_loopback
from kb_distill.server.deny_list import read_deny_list
from kb_distill.server.ingests import Ingests
from kb_distill.server.metrics import Metrics
from kb_distill.server.options import Options
from kb_distill.server.watching import Watcher

if TYPE_CHECKING:
    from kb_distill.server.service import AnswerService

_LOOK_SECONDS, _EXPIRE_SECONDS = 2, 600
_LAST_SECONDS = 120  # at a stop, for a client that does not read its reply


class Server:
    """Listening once it is made. `run` answers until Ctrl-C, SIGTERM or `stop`."""

    def __init__(self, kb: KnowledgeBase, options: Options, keys: Keys) -> None:
        # What can be refused is, before the seconds that the models take.
        deny = read_deny_list(options.deny)
        watched = _watched(kb, options)
        # Where nothing could add a document, a missing knowledge base is a mistake.
        with kb.store(create=bool(watched or "admin" in keys.by_role)) as store:
            empty = not store.documents()
            self._socket = _listen(options.host, options.port)
            if options.candidate:
                start_trial(store, options.candidate, options.share)
        if not is_loopback(options.host):
            say("Other machines can reach this server. Put a proxy with TLS in front of it.")
        from kb_distill.server import documents
        from kb_distill.server.app import build_app
        from kb_distill.server.reloader import Reloader
        from kb_distill.server.service import AnswerService

        sample = options.log_sample if options.log else None
        log = QueryLog(kb.store, sample, options.log_days, keys.by_role.values())
        self.service = AnswerService(Reloader(kb), log, deny, Metrics(), options.queue)
        if not empty:
            self.service.reloader.now()
        self._ingests = Ingests(kb, options.exclude)
        self._watcher = Watcher(kb, watched, self._ingests) if watched else None
        routes = documents.routes(kb, self._ingests, self._watcher)
        app = build_app(kb, self.service, routes, options, keys, lambda: self._uvicorn.should_exit)
        # No access log: it would keep who asked when, whatever the query log's settings.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_LAST_SECONDS,
        )
        self._uvicorn: uvicorn.Server = uvicorn.Server(config)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(options.host, options.host)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"

    def run(self) -> None:
        """Questions that are under way are answered before it returns."""
        stopped = threading.Event()
        jobs: list[Callable[[], None]] = [
            self._ingests.run,
            partial(_keep_ready, self.service, stopped),
        ]
        jobs += [partial(self._watcher.run, stopped)] if self._watcher else []
        threads = [threading.Thread(target=job) for job in jobs]
        with closing(self._socket), closing(self.service.log):
            for thread in threads:
                thread.start()
            try:
                self._uvicorn.run([self._socket])
            finally:
                stopped.set()
                self._ingests.close()
                for thread in threads:
                    thread.join()

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def _watched(kb: KnowledgeBase, options: Options) -> Path | None:
    if not (given := options.watch):
        if options.exclude:
            raise KBError("--exclude is for a watched folder. Give --watch PATH too.")
        return None
    Exclusions(options.exclude)  # a mistake in a glob is told now
    folder = given.expanduser().resolve()
    if not folder.is_dir():
        raise KBError(f"{given} is not a folder. Give --watch the folder with the documents.")
    if folder.is_relative_to(kb.folder.resolve()):
        raise KBError(f"{given} is the knowledge base's own. Give --kb another folder.")
    return folder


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


def _keep_ready(service: AnswerService, stopped: threading.Event) -> None:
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
        stopped.wait(_LOOK_SECONDS)
