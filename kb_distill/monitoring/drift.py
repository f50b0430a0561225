"""Whether the latest questions are still like those that the student was calibrated on.

The teacher's questions borrow their passage's words, so people's always lie further out and are
harder. A signal therefore fires only when its whole 95% interval is past an allowance for that.
"""

import math
import random
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from kb_distill.monitoring.intervals import Estimate, Z, rate
from kb_distill.store import Query, Store
from kb_distill.store.pairs import ASKED
from kb_distill.store.versions import Version, active_version

if TYPE_CHECKING:
    from kb_distill.retrieval.search import Retriever

WINDOW, FEWEST = 100, 30  # questions
_FEWEST_PAIRS, _MOST_PAIRS = 10, 100  # in the reference for a distance
_FAR = 2.0  # deviations
_FAR_PAIRS = 2.3  # the percentage of a normal reference that is as far
_FAR_LIMIT = 40.0  # docs/serving.md measures people's questions on either side of it
_ALLOWANCES = {"pairs": 20.0, "public": 20.0, "questions": 5.0}  # points, by the calibration

Signal = dict[str, Any]


def distance_scale(store: Store, retriever: Retriever) -> Callable[[str], float | None]:
    """By how many deviations a question is less near than the held-out pairs' questions.

    The log keeps this one number and no embedding, from which masked words could be recovered.
    """
    pairs = [pair for pair in store.pairs() if pair.kind != ASKED]
    random.Random(0).shuffle(pairs)
    # The embedder saw no pair, so training pairs can make up a short book's numbers.
    pairs.sort(key=lambda pair: pair.split == "train")
    if len(pairs) < _FEWEST_PAIRS:
        return lambda question: None
    reference = retriever.nearness([pair.question for pair in pairs[:_MOST_PAIRS]])
    usual, spread = fmean(reference), max(stdev(reference), 1e-6)
    return lambda question: round((usual - retriever.nearness([question])[0]) / spread, 2)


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
    found = version.calibration
    if len(read) < FEWEST or version.threshold is None or not found.questions:
        return None
    then = rate(1 - found.share / 100, found.questions)
    now, limit = (
        rate(fmean(q.escalated for q in read), len(read)),
        then.high + _ALLOWANCES[found.source],
    )
    text = f"the teacher was needed for {now.value:.0f}%, against {then.value:.0f}% at calibration"
    return _signal("fallback", now, then.value, min(limit, 100), now.low > limit, text)


def _confidence(read: Sequence[Query], version: Version) -> Signal | None:
    found = version.calibration
    if len(read) < FEWEST or found.confidence is None or not found.questions:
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
