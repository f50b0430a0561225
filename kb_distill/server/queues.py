"""Where questions wait: one line for the teacher, and another for search and the students."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from prometheus_client import Gauge

from kb_distill.models.cores import sharing
from kb_distill.server.refusals import Refusal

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


class ModelQueue:
    """Starts work in the order in which it came, on so many `lanes`, which share the cores.

    Each lane keeps its thread, since torch has a pool and buffers for each thread that calls it.
    """

    def __init__(self, name: str, lanes: int = 1) -> None:
        self.lanes, self._cores = lanes, torch.get_num_threads()
        self._threads = ThreadPoolExecutor(lanes, name)

    def run[Result](
        self, work: Callable[[], Result], abandoned: threading.Event | None = None
    ) -> Result:
        def if_still_wanted() -> Result:
            require_wanted(abandoned)
            with sharing(self._cores):
                return work()

        return self._threads.submit(if_still_wanted).result()
