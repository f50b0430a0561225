"""An A/B trial: a share of the users is answered by a candidate version."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict
from statistics import median
from typing import Any

from kb_distill.core.errors import KBError
from kb_distill.monitoring.intervals import clustered_rate, difference
from kb_distill.store import Query, Store
from kb_distill.store.state import Trial
from kb_distill.store.versions import STARTER, find_version, version_names

# Each is None for a question that tells nothing about it.
_MEASURES: dict[str, Callable[[Query], bool | None]] = {
    "helpful": lambda query: query.helpful,
    "fallback": lambda query: query.escalated if query.sampled else None,
    "declined": lambda query: query.answer is None if query.sampled else None,
}


def start_trial(store: Store, candidate: str, share: float) -> None:
    """A trial of the same two versions goes on, with its users and results, at the new share."""
    if not 0 < share < 1:
        raise KBError(f"The share must be between 0 and 1, such as 0.2, not {share}.")
    with store.transaction():
        (active, _), (name, _) = find_version(store, None), find_version(store, candidate)
        if name == active:
            raise KBError(f"{name} is active already. Choose another as the candidate.")
        running = running_trial(store)
        same = running.id if running and running.candidate == name else None
        store.update(trial=Trial(same or secrets.token_hex(16), active, name, share))


def end_trial(store: Store) -> None:
    store.update(trial=None)


def running_trial(store: Store) -> Trial | None:
    """None once another version is active, or the candidate has been purged."""
    if not (trial := store.state.trial):
        return None
    active, known = store.state.active_version or STARTER, [STARTER, *version_names(store)]
    holds = trial.active == active and trial.candidate in known
    return trial if holds else None


def compare(store: Store) -> dict[str, Any] | None:
    """Each measure for both versions, and the candidate's lead, with 95% intervals."""
    if not (trial := running_trial(store)):
        return None
    queries = store.trial_queries(trial.id)
    arms = [[q for q in queries if q.version == name] for name in (trial.active, trial.candidate)]
    measures = {}
    for name, measure in _MEASURES.items():
        old, new = (
            clustered_rate((q.visitor, bool(x)) for q in arm if (x := measure(q)) is not None)
            for arm in arms
        )
        figures = {"active": old, "candidate": new, "lead": old and new and difference(new, old)}
        measures[name] = {key: found and asdict(found) for key, found in figures.items()}
    return {
        "share": trial.share,
        "active": _arm(trial.active, arms[0]),
        "candidate": _arm(trial.candidate, arms[1]),
        "measures": measures,
    }


def _arm(name: str, queries: Sequence[Query]) -> dict[str, Any]:
    return {
        "version": name,
        "users": len({query.visitor for query in queries}),
        "questions": len(queries),
        "p50": round(median(query.seconds for query in queries), 2) if queries else None,
    }
