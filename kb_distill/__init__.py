"""Distil documents into a small model that answers from them."""

from kb_distill.errors import KBError
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.results import Answer, Ingested, Passage, Removed, Source, Status, VersionInfo

__all__ = [
    "Answer",
    "Ingested",
    "KBError",
    "KnowledgeBase",
    "Passage",
    "Removed",
    "Source",
    "Status",
    "VersionInfo",
]
