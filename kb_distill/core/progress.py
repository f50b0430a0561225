"""Messages and progress bars, on standard error."""

import math
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Keeps a document's control characters from being obeyed by the terminal."""
    return _CONTROL.sub("\ufffd", text)


def say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


class Stage:
    """Work that ends when it is done or at its deadline, whichever comes first."""

    def __init__(self, bar: tqdm, deadline: float) -> None:
        self._bar = bar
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
        self._bar.update(min(1.0, max(done, self.time_used)) - self._bar.n)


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
        yield Stage(bar, deadline)
