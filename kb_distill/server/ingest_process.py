"""One ingest, in a process of its own.

It can then be stopped at any moment, its memory goes with it, and a file that crashes a reader
does not take the server down.
"""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from kb_distill.core import progress
from kb_distill.core.errors import KBError
from kb_distill.knowledge_base import KnowledgeBase


@dataclass(frozen=True)
class Ending:
    error: str | None = None
    failures: list[str] = field(default_factory=list)  # files that were left out
    warnings: list[str] = field(default_factory=list)  # and those that lost a part


def run(folder: Path, paths: list[Path], options: dict[str, Any], pipe: Connection) -> None:
    """Sends each message and step, and then an `Ending`."""

    def send(news: object) -> None:
        try:
            pipe.send(news)
        except OSError:  # the server was killed, so nobody could stop this any more
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the server, which ends this
    if not options.get("index_only"):
        with suppress(AttributeError):  # Windows has none
            os.nice(5)  # people who ask come first
    progress.listeners.append(send)
    try:
        password = os.environ.get("KB_DISTILL_PASSWORD")
        result = KnowledgeBase(folder).ingest(paths, password=password, **options)
    except KBError as error:
        send(Ending(str(error)))
    else:
        send(Ending(None, result.failures, result.warnings))
