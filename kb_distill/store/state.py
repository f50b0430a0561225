"""All that a knowledge base remembers beside its documents, pairs and log."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field

from kb_distill.core.settings import DEFAULT_CHUNK_SIZE, MaskLevel, TrainingOptions
from kb_distill.models.hub import ModelRef

_UNSET = ModelRef("")  # until the first index


@dataclass(frozen=True)
class Trial:
    """An A/B trial: a share of the users is answered by a candidate version."""

    id: str
    active: str
    candidate: str
    share: float

    def visitor(self, user: str) -> str:
        """A pseudonym, which cannot be linked to the same user's in another trial."""
        return hmac.digest(self.id.encode(), user.encode(), "sha256").hex()[:16]

    def version_for(self, user: str) -> str:
        """Raising the share only ever moves users to the candidate."""
        return self.candidate if int(self.visitor(user), 16) < self.share * 2**64 else self.active


@dataclass(frozen=True)
class State:
    """Each field is a row of the table `meta`, as JSON."""

    secret: str = ""  # from which stand-ins are derived
    language: str = "en"  # of most of the text
    teachers: list[ModelRef] = field(default_factory=list)  # the first also answers
    student: ModelRef = _UNSET
    embedder: ModelRef = _UNSET
    reranker: ModelRef = _UNSET
    licences: dict[str, str] = field(default_factory=dict)  # that were accepted, by model name
    labeller: str | None = None  # the teachers and prompts whose pairs are in use

    # The options of `ingest` that are remembered.
    chunk_size: int = DEFAULT_CHUNK_SIZE
    mask: MaskLevel = "data"
    closed_book: bool = False
    learn_from_use: bool = False
    max_error: float | None = None
    training: TrainingOptions = field(default_factory=lambda: TrainingOptions())
    calibration_questions: list[tuple[str, list[str]]] = field(default_factory=list)

    active_version: str | None = None
    were_active: list[str] = field(default_factory=list)  # oldest first
    last_version: int = 0
    trial: Trial | None = None
    removed: dict[int, str] = field(default_factory=dict)  # the paths of documents, by id

    @property
    def models(self) -> dict[str, ModelRef]:
        """By role. An ensemble's further teachers are "teacher 2", "teacher 3" and so on."""
        others = {"student": self.student, "embedder": self.embedder, "reranker": self.reranker}
        return as_teachers(self.teachers) | {role: ref for role, ref in others.items() if ref.name}


def as_teachers(refs: list[ModelRef]) -> dict[str, ModelRef]:
    return {f"teacher {n}".removesuffix(" 1"): ref for n, ref in enumerate(refs, 1)}


def teachers_among(models: Mapping[str, ModelRef]) -> list[ModelRef]:
    return [ref for role, ref in models.items() if role.startswith("teacher")]
