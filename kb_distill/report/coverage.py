"""Which parts of each document have pairs."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from kb_distill.store import Store, StoredChunk

STATES = {
    "train": "Trained on",
    "calibration": "Held out for the threshold",
    "test": "Held out for testing",
    "barren": "Labelled, no pairs kept",
    "unlabelled": "Not labelled",
}


@dataclass(frozen=True)
class Run:
    """Neighbouring chunks in the same state."""

    start: int
    length: int
    state: str
    place: str  # of the first


@dataclass(frozen=True)
class Strip:
    doc: str
    chunks: int
    pairs: int
    runs: list[Run]


def strips(store: Store) -> list[Strip]:
    pairs = store.pairs()
    counts = Counter(pair.chunk for pair in pairs)
    states = {labelling.chunk: "barren" for labelling in store.labellings()}
    states |= {pair.chunk: pair.split for pair in pairs}
    found = []
    for doc, members in groupby(store.chunks(), key=lambda chunk: chunk.doc):
        chunks, runs, start = list(members), [], 0
        for state, alike in groupby(states.get(chunk.id, "unlabelled") for chunk in chunks):
            runs.append(Run(start, len(list(alike)), state, _place(chunks[start])))
            start += runs[-1].length
        found.append(Strip(doc, len(chunks), sum(counts[chunk.id] for chunk in chunks), runs))
    return found


def _place(chunk: StoredChunk) -> str:
    return ", ".join(filter(None, [f"page {chunk.page}" if chunk.page else "", chunk.section]))
