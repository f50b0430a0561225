"""Messages and progress bars, on standard error."""

import math
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import tqdm

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float  # from 0 to 1
    note: str = ""
    seconds_left: float | None = None


# Each is also given every message and step, for a display other than the terminal.
listeners: list[Callable[[str | Progress], None]] = []


def _tell(news: str | Progress) -> None:
    for listener in listeners:
        listener(news)


def printable(text: str) -> str:
    """Keeps a document's control characters from being obeyed by the terminal."""
    return _CONTROL.sub("\ufffd", text)


def say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)
    _tell(message)


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


class Stage:
    """Work that ends when it is done or at its deadline, whichever comes first."""

    def __init__(self, name: str, bar: tqdm, deadline: float) -> None:
        self._name, self._bar = name, bar
        self._start = self._last = time.monotonic()
        self._deadline = deadline
        self._steps = 0

    @property
    def time_used(self) -> float:
        """From 0 at the start to 1 at the deadline."""
        return (time.monotonic() - self._start) / max(self._deadline - self._start, 1e-9)

    def has_time(self) -> bool:
        """Whether one more step of the usual length would end nearer the deadline than this one."""
        usual = (self._last - self._start) / max(self._steps, 1)
        return time.monotonic() + usual / 2 < self._deadline

    def advance(self, done: float, note: str = "") -> None:
        """Counts a step, after which the fraction `done` of the work is complete."""
        self._steps += 1
        self._last = time.monotonic()
        self._bar.set_postfix_str(note, refresh=False)
        done = min(1.0, max(done, self.time_used))
        self._bar.update(done - self._bar.n)
        left = (self._last - self._start) * (1 - done) / done if done else None
        _tell(Progress(self._name, done, note, left))


@contextmanager
def stage(name: str, deadline: float = math.inf) -> Iterator[Stage]:
    """A progress bar with the time left. `deadline` is on the clock of `time.monotonic`."""
    with tqdm(
        desc=f"{name:<11}",
        total=1.0,
        file=sys.stderr,
        smoothing=0,
        miniters=0,
        mininterval=0.5 if sys.stderr.isatty() else 30,
        maxinterval=60,
        bar_format="{desc} {percentage:3.0f}% |{bar:20}| {elapsed}, {remaining} left{postfix}",
    ) as bar:
        _tell(Progress(name, 0.0))
        yield Stage(name, bar, deadline)
