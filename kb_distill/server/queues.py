"""Where questions wait: one line for the teacher, and another for search and the students."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from prometheus_client import Gauge

from kb_distill.server.refusals import Refusal

Result = TypeVar("Result")

_RETRY_SECONDS = 5


class Capacity:
    """Holds so many at once, and turns the rest away."""

    def __init__(self, size: int, full: str, gauge: Gauge) -> None:
        self._places, self._full, self._gauge = threading.Semaphore(size), full, gauge

    @contextmanager
    def place(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            message = f"{self._full} Try again in a moment."
            raise Refusal(503, "queue_full", message, wait=_RETRY_SECONDS)
        try:
            with self._gauge.track_inprogress():
                yield
        finally:
            self._places.release()


def require_wanted(abandoned: threading.Event | None) -> None:
    if abandoned and abandoned.is_set():
        raise Refusal(499, "client_gone", "The client stopped waiting.")


class SerialQueue:
    """Runs work in the order in which it came.

    Always on the same thread, since torch keeps a pool and buffers for each thread that calls it.
    """

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)

    def run(self, work: Callable[[], Result], abandoned: threading.Event | None = None) -> Result:
        def if_still_wanted() -> Result:
            require_wanted(abandoned)
            return work()

        return self._thread.submit(if_still_wanted).result()
