"""Distil documents into a small model that answers from them."""

from kb_distill.errors import KBError
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.results import (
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
