"""A process that answers one question and ends skips what only pays off over many."""

import atexit
import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

one_question = threading.Event()


@contextmanager
def short_lived() -> Iterator[None]:
    """The collector, for one, would only walk torch's imports again and again."""
    one_question.set()
    gc.disable()
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.enable()
        one_question.clear()
