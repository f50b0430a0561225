"""Who has answered the latest questions, how fast, and how they were rated."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from kb_distill.store import Query, Store

_WINDOW = 1000  # questions


def usage(store: Store) -> dict[str, Any]:
    recent = store.recent_queries(_WINDOW)
    rated = [query.helpful for query in recent if query.helpful is not None]
    groups = {
        "student": [q for q in recent if q.answer is not None and not q.escalated],
        "teacher": [q for q in recent if q.escalated],
        "none": [q for q in recent if q.answer is None and not q.escalated],
    }
    return {
        "questions": len(recent),
        "fallback": round(100 * fmean(q.escalated for q in recent), 1) if recent else None,
        "rated": len(rated),
        "helpful": round(100 * fmean(rated), 1) if rated else None,
        "latency": {name: _latency(group) for name, group in groups.items() if group},
    }


def percentile(values: Sequence[float], share: float) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def _latency(queries: Sequence[Query]) -> dict[str, float]:
    seconds = [query.seconds for query in queries]
    return {
        "questions": len(queries),
        "p50": percentile(seconds, 0.5),
        "p95": percentile(seconds, 0.95),
    }
