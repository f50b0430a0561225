"""What the Python API returns. The command line's JSON is these, field for field."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

Form = Literal["phrase", "extract", "written", "outline"]
Layout = Literal["prose", "heading", "code", "table"]


@dataclass(frozen=True)
class Source:
    doc: str
    page: int | None  # physical, from 1
    section: str | None
    quote: str
    printed_page: str | None


@dataclass(frozen=True)
class Part:
    """A stretch of a reply. A reply is its parts' texts, end to end."""

    text: str  # with the white space before it
    layout: Layout
    sources: list[int]  # indexes into the answer's


@dataclass(frozen=True)
class Nearby:
    doc: str
    page: int | None
    section: str | None
    text: str


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str | None  # a phrase, or else the reply; None when the documents don't say
    answered_by: str  # student, teacher or none; or the route that was forced
    confidence: float
    escalated: bool  # whether the teacher was run
    seconds: float  # with retrieval, without loading models
    sources: list[Source]  # the main one first
    reply: str | None = None  # what a person reads
    form: Form | None = None
    parts: list[Part] = field(default_factory=list)
    nearest: list[Nearby] = field(default_factory=list)  # when declined
    read_as: str | None = None  # a follow-up, as it was completed
    unanswered: list[str] = field(default_factory=list)  # parts of a question that had several
    withheld: int = 0  # sentences that the teacher wrote and the passages do not bear out


@dataclass(frozen=True)
class Turn:
    """An earlier question, for a follow-up. An `Answer` serves as well."""

    question: str
    answer: str | None = None


@dataclass(frozen=True)
class Passage:
    doc: str
    page: int | None
    page_end: int | None
    section: str | None
    text: str
    score: float


class Figure(TypedDict):
    """In percent, with its 95% interval."""

    value: float
    interval: list[float]
    of: int


class Scorecard(TypedDict, total=False):
    """F1 by route, in percent. From `cascade` on, it holds only at one threshold."""

    questions: int
    base: float  # the student before training is this one, or else the starter
    starter: float
    student: float
    teacher: float
    gain: Figure | None  # of the student over what it was before, question by question
    cascade: float
    student_share: float
    error: float | None  # of the student's unaided answers
    error_interval: tuple[float, float] | None


@dataclass(frozen=True)
class Status:
    documents: int
    chunks: int
    labelled_chunks: int
    pairs: int
    active_version: str | None  # None while the starter, or the teacher alone, answers
    dropped: dict[str, int]  # the teacher's drafts that were not kept, by reason
    models: dict[str, str]
    threshold: float | None
    scorecard: Scorecard | None
    calibration: dict[str, Any] | None  # with the reason, if there is no threshold
    licences: dict[str, str]  # by role
    seen_removed: list[str]  # removed documents that the active student learnt from
    outdated: bool  # whether it learnt from any text or pair that has since changed or gone
    drift: dict[str, Any] | None  # of the questions that the server was asked
    unfinished: bool  # whether another ingest would label or train more
    detached_pairs: int  # people's, that no chunk bears out any more
    starter: (
        bool  # whether it is the starter that answers; the scorecard is then the latest student's
    )
    question_to_try: str | None


@dataclass(frozen=True)
class Ingested(Status):
    seconds: float  # downloads aside
    failures: list[str]  # a message for each file that could not be read
    warnings: list[str]  # and for each that lost pages
    gone: list[str]  # documents whose files have left an ingested folder, or are now excluded
    skipped: list[str]  # files of no supported type, or without text
    skipped_by_type: dict[str, int]  # documents first
    excluded: list[str]  # files and folders: by a glob or a .gitignore, or installed packages


@dataclass(frozen=True)
class Removed:
    path: str
    chunks: int
    pairs: int
    purged: list[str]  # versions
    seen_by: list[str]  # the remaining versions that learnt from it


@dataclass(frozen=True)
class VersionInfo:
    name: str
    active: bool
    created: str | None
    student: str
    teacher: str
    pairs: int
    threshold: float | None
    scorecard: Scorecard | None
    outdated: bool
