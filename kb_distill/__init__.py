"""Distil documents into a small model that answers from them."""

import os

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

# Where JAX is installed, importing bm25s starts it, and it would take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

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
