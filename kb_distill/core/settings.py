"""What a user can choose about an ingest, with the defaults."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict, get_args

from kb_distill.core.errors import KBError

# Of a model that reads. The starter is the student before this book, and base before any training.
Role = Literal["student", "teacher", "starter", "base"]
Route = Literal["auto", Role]
ClassifierRoute = Literal["auto", "student", "teacher"]
MaskLevel = Literal["data", "names", "none"]

ROUTES: tuple[Route, ...] = get_args(Route)
# The whole vocabulary's normaliser is stored for these; no other T can be recovered from a top-k.
TEMPERATURES = (1.0, 1.5, 2.0, 3.0, 4.0)
MAX_QUESTION_CHARS = 1000
MIN_BUDGET_SECONDS = 60
DEFAULT_CHUNK_SIZE = 1000
CHUNK_SIZES = range(200, 2001)
CLASSIFIER_RECORD = "classifier.json"
MASK_LEVELS = get_args(MaskLevel)


class TrainingOptions(TypedDict, total=False):
    """Those that a knowledge base remembers."""

    alpha: float
    temperature: float
    epochs: int
    batch: int | None
    seed: int


@dataclass(frozen=True)
class Settings:
    """An option left as None is as the knowledge base last had it, or else the default.

    `KnowledgeBase.ingest` fills in the `TrainingOptions` that it is not given.
    """

    budget: str = "30m"
    index_only: bool = False
    teacher: str | Path | Sequence[str | Path] | None = None
    teacher_url: str | None = None
    student: str | None = None
    embedder: str | None = None
    alpha: float = 0.7
    temperature: float = 1.0
    epochs: int = 3
    seed: int = 0
    chunk_size: int | None = None
    password: str | None = field(default=None, repr=False)
    prune: bool = False
    mask: MaskLevel | None = None
    accept_licence: bool = False
    max_error: float | None = None
    closed_book: bool | None = None
    learn_from_use: bool | None = None
    batch: int | None = None
    ray: str | None = None
    exclude: str | Sequence[str] = ()  # globs
    reranker: str | Path | None = None

    @property
    def teachers(self) -> list[str]:
        named = self.teacher or []
        return [str(name) for name in ([named] if isinstance(named, str | Path) else named)]

    def __post_init__(self) -> None:
        parse_budget(self.budget)
        if not 0 <= self.alpha <= 1:
            raise KBError(f"alpha must be from 0 to 1, not {self.alpha}.")
        if self.temperature not in TEMPERATURES:
            choices = ", ".join(f"{t:g}" for t in TEMPERATURES)
            raise KBError(f"The temperature must be one of {choices}, not {self.temperature:g}.")
        if self.epochs < 1:
            raise KBError(f"epochs must be at least 1, not {self.epochs}.")
        if self.batch is not None and self.batch < 1:
            raise KBError(f"batch must be at least 1, not {self.batch}.")
        if self.chunk_size is not None and self.chunk_size not in CHUNK_SIZES:
            span = f"{CHUNK_SIZES[0]} to {CHUNK_SIZES[-1]}"
            raise KBError(f"chunk_size must be from {span} characters, not {self.chunk_size}.")
        if self.mask not in (None, *MASK_LEVELS):
            raise KBError(f"mask must be one of {', '.join(MASK_LEVELS)}, not {self.mask!r}.")
        check_max_error(self.max_error)


def check_max_error(max_error: float | None) -> None:
    if max_error is not None and not 0 < max_error <= 1:
        raise KBError(f"max_error must be above 0 and at most 1, such as 0.2, not {max_error}.")


def parse_budget(text: str) -> float:
    """Seconds, from a form such as `90s`, `45m` or `1h30m`. `all` has no limit."""
    compact = str(text).lower().replace(" ", "")
    if compact == "all":
        return math.inf
    part = r"(\d+(?:\.\d+)?)(h|min|m|s)"
    if not re.fullmatch(f"(?:{part})+", compact):
        raise KBError(f"Cannot read the budget {text!r}. Write it like 45m, 2h, 1h30m or all.")
    units = {"h": 3600, "m": 60, "s": 1}
    seconds = sum(float(number) * units[unit[0]] for number, unit in re.findall(part, compact))
    if seconds < MIN_BUDGET_SECONDS:
        raise KBError(f"A budget of {text} would go on loading the models. Give at least 1m.")
    return seconds
