"""What a user can choose about an ingest, with the defaults."""

import math
import re
from dataclasses import dataclass

from kb_distill.errors import KBError

DEFAULT_MODELS = {
    "teacher": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "student": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "embedder": "intfloat/e5-small-v2",
}
# Not a setting: the rule for declining reads this model's own scale of relevance.
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
ROUTES = ("auto", "student", "teacher", "base")
# The whole vocabulary's normaliser is stored for these; no other T can be recovered from a top-k.
TEMPERATURES = (1.0, 1.5, 2.0, 3.0, 4.0)
MAX_QUESTION_CHARS = 1000
MIN_BUDGET_SECONDS = 60


@dataclass(frozen=True)
class Settings:
    """A model left as None is the one that the knowledge base last used, or else the default."""

    budget: str = "30m"
    index_only: bool = False
    teacher: str | None = None
    student: str | None = None
    embedder: str | None = None
    alpha: float = 0.7
    temperature: float = 1.0
    epochs: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        parse_budget(self.budget)
        if not 0 <= self.alpha <= 1:
            raise KBError(f"alpha must be from 0 to 1, not {self.alpha}.")
        if self.temperature not in TEMPERATURES:
            choices = ", ".join(f"{t:g}" for t in TEMPERATURES)
            raise KBError(f"The temperature must be one of {choices}, not {self.temperature:g}.")
        if self.epochs < 1:
            raise KBError(f"epochs must be at least 1, not {self.epochs}.")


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
