"""Whether the latest questions are still like those that the student was calibrated on.

The teacher's questions borrow their passage's words, so people's always lie further out and are
harder. A signal therefore fires only when its whole 95% interval is past an allowance for that.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from kb_distill.monitoring.intervals import Estimate, Z, rate
from kb_distill.store import Query, Store
from kb_distill.store.versions import Version, active_version

WINDOW, FEWEST = 100, 30  # questions
_FAR = 2.0  # deviations
_FAR_PAIRS = 2.3  # the percentage of a normal reference that is as far
_FAR_LIMIT = 40.0  # docs/serving.md measures people's questions on either side of it
_ALLOWANCES = {"pairs": 20.0, "questions": 5.0}  # points, by what the student was calibrated on

Signal = dict[str, Any]


def drift(store: Store) -> dict[str, Any] | None:
    """None until a student is active and a question has been logged. Figures are in percent."""
    active, recent = active_version(store), store.recent_queries(WINDOW)
    if active is None or not recent:
        return None
    name, version = active
    read = [q for q in recent if q.version == name and q.student_confidence is not None]
    found = (_far(recent), _fallback(read, version), _confidence(read, version))
    signals = [signal for signal in found if signal]
    fired = [signal["text"] for signal in signals if signal["drifted"]]
    if fired:
        summary = f"in the last {len(recent)} questions, {'; '.join(fired)}"
    elif signals:
        summary = f"none in the last {len(recent)} questions"
    else:
        summary = f"too few questions to tell; it takes {FEWEST}"
    return {
        "drifted": bool(fired),
        "summary": summary,
        "questions": len(recent),
        "signals": signals,
    }


def _far(recent: Sequence[Query]) -> Signal | None:
    far = [query.distance > _FAR for query in recent if query.distance is not None]
    if len(far) < FEWEST:
        return None
    now = rate(fmean(far), len(far))
    text = f"{now.value:.0f}% were far from anything in the documents"
    return _signal("far", now, _FAR_PAIRS, _FAR_LIMIT, now.low > _FAR_LIMIT, text)


def _fallback(read: Sequence[Query], version: Version) -> Signal | None:
    if len(read) < FEWEST or not (found := version.calibration) or version.threshold is None:
        return None
    then = rate(1 - found.share / 100, found.questions)
    now, limit = (
        rate(fmean(q.escalated for q in read), len(read)),
        then.high + _ALLOWANCES[found.source],
    )
    text = f"the teacher was needed for {now.value:.0f}%, against {then.value:.0f}% at calibration"
    return _signal("fallback", now, then.value, min(limit, 100), now.low > limit, text)


def _confidence(read: Sequence[Query], version: Version) -> Signal | None:
    if len(read) < FEWEST or not (found := version.calibration) or found.confidence is None:
        return None
    values = [100 * (query.student_confidence or 0) for query in read]
    mean, spread, then = fmean(values), stdev(values), 100 * found.confidence
    reach = Z * spread / math.sqrt(len(values))
    now = Estimate(round(mean, 1), round(max(mean - reach, 0), 1), round(min(mean + reach, 100), 1))
    # The reference is a mean of few answers too, and is taken to scatter as these do.
    limit = then - Z * spread / math.sqrt(found.questions) - _ALLOWANCES[found.source]
    text = f"the student was {mean:.0f}% sure on average, against {then:.0f}% at calibration"
    return _signal("confidence", now, then, max(limit, 0), now.high < limit, text)


def _signal(name: str, now: Estimate, then: float, limit: float, fired: bool, text: str) -> Signal:
    figures = {"recent": vars(now), "reference": round(then, 1), "limit": round(limit, 1)}
    return {"name": name, **figures, "drifted": fired, "text": text}
