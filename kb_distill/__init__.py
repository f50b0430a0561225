"""Distil documents into a small model that answers from them."""

import os
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from kb_distill.classifying.classifier import Classifier, Prediction

# Where JAX is installed, importing bm25s starts it, and it would take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

__all__ = [
    "Answer",
    "Classifier",
    "Ingested",
    "KBError",
    "KnowledgeBase",
    "Nearby",
    "Part",
    "Passage",
    "Prediction",
    "Removed",
    "Source",
    "Status",
    "Turn",
    "VersionInfo",
]


def __getattr__(name: str) -> Any:
    """These import torch, which most commands should not wait for."""
    if name in ("Classifier", "Prediction"):
        from kb_distill.classifying import classifier

        return getattr(classifier, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
