"""What each route made of each question. Every figure of an evaluation derives from these."""

from dataclasses import dataclass, field

from kb_distill.evaluation.measures import RIGHT


@dataclass(frozen=True)
class Attempt:
    answer: str | None
    f1: float  # from 0 to 1
    exact: bool
    confidence: float
    answered_by: str
    escalated: bool
    seconds: float  # with retrieval, without loading models

    @property
    def right(self) -> bool:
        return self.f1 >= RIGHT


@dataclass
class Record:
    question: str
    answers: list[str]  # none if it is unanswerable
    kind: str
    doc: str
    section: str | None
    labelled: bool  # whether its top passage had pairs when the version was trained
    found: bool  # whether the passages that search returned bear out one of the answers
    attempts: dict[str, Attempt] = field(default_factory=dict)  # by route
    # What the cascade would do at a threshold of 0: "answer", "decline" or "escalate".
    unaided: str | None = None
    checks: dict[str, dict[str, Attempt]] = field(default_factory=dict)  # by check, then route
