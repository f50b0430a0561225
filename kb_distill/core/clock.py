"""A run's budget, from which downloads are left out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from kb_distill.core.settings import parse_budget


class Clock:
    """Its times are those of `time.monotonic`."""

    def __init__(self, budget: str, started: float) -> None:
        self._budget, self._started = parse_budget(budget), started

    @property
    def end(self) -> float:
        return self._started + self._budget

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def after(self, share: float) -> float:
        """When this share of the time that is left will have gone."""
        now = time.monotonic()
        return now + share * max(self.end - now, 0)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        before = time.monotonic()
        yield
        self._started += time.monotonic() - before
