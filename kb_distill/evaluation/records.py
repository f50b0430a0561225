"""What each route made of each question. Every figure of an evaluation derives from these."""

from dataclasses import dataclass, field

from kb_distill.text.squad import RIGHT


@dataclass(frozen=True)
class Attempt:
    answer: str | None
    f1: float  # from 0 to 1
    exact: bool
    confidence: float
    answered_by: str
    escalated: bool
    seconds: float  # with retrieval, without loading models
    form: str | None = "phrase"
    reply: str | None = None
    reply_f1: float = 0.0
    holds_answer: bool = False  # whether a gold answer stands in the reply
    points: list[bool] = field(default_factory=list)
    words: int = 0  # of the reply
    quotes: list[str] = field(default_factory=list)

    @property
    def right(self) -> bool:
        """A longer reply is also right if it holds the answer, or half of the points."""
        made = self.holds_answer or (any(self.points) and 2 * sum(self.points) >= len(self.points))
        return self.f1 >= RIGHT or (self.form != "phrase" and made)


@dataclass
class Record:
    question: str
    answers: list[str]  # none if it is unanswerable
    kind: str
    doc: str
    section: str | None
    labelled: bool  # whether its top passage had pairs when the version was trained
    found: bool  # whether the passages that search returned bear out one of the answers
    points: list[list[str]] = field(default_factory=list, kw_only=True)  # each with its wordings
    attempts: dict[str, Attempt] = field(default_factory=dict)  # by route
    # What `auto` would do at a threshold of 0: "answer", "decline" or "escalate"; or "quote",
    # for a reply that no threshold bears on.
    unaided: str | None = None
    checks: dict[str, dict[str, Attempt]] = field(default_factory=dict)  # by check, then route
