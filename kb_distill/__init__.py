"""Distil documents into a small model that answers from them."""

from kb_distill.core.errors import KBError
from kb_distill.core.results import (
    Answer,
    Ingested,
    Nearby,
    Part,
    Passage,
    Removed,
    Source,
    Status,
    Turn,
    VersionInfo,
)
from kb_distill.knowledge_base import KnowledgeBase

__all__ = [
    "Answer",
    "Ingested",
    "KBError",
    "KnowledgeBase",
    "Nearby",
    "Part",
    "Passage",
    "Removed",
    "Source",
    "Status",
    "Turn",
    "VersionInfo",
]
