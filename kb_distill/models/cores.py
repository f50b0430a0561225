"""Divides the cores among the threads that are running a model.

torch gives every such thread all of them. Its workers then wait for each other on cores that
another has taken, and the whole runs at about half speed.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_busy: dict[int, int] = {}  # by thread, the cores that it would take alone


@contextmanager
def sharing(cores: int) -> Iterator[None]:
    _busy[threading.get_ident()] = cores
    try:
        take_share()
        yield
    finally:
        del _busy[threading.get_ident()]


def take_share() -> None:
    """Called before each forward pass, since others come and go during a long reply."""
    if cores := _busy.get(threading.get_ident()):
        share = max(cores // len(_busy), 1)
        if share != torch.get_num_threads():
            torch.set_num_threads(share)
