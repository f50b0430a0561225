"""Spends the teacher's time on a knowledge base, storing each chunk's pairs as they are made."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say, stage
from kb_distill.core.workers import HERE, Workers
from kb_distill.models.content_filter import Filtered
from kb_distill.store import Labelling, Store, StoredChunk
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.pairs import ROUND
from kb_distill.store.people import reattach
from kb_distill.teaching.checks import DUPLICATE, question_key
from kb_distill.teaching.teacher import ChunkLabels, Order, Teacher
from kb_distill.text.prompting import TEACHER_FILES, Prompts, chunk_language

FILTERED = "refused by a content filter"  # a drop that counts chunks, where the others count drafts
# Requests for one chunk. With fewer, reading the passage is most of the cost.
_FEWEST = 8
# Chunks that yield phrases take these splits in turn, so even a short document gets all three.
_SPLITS = ("train", "train", "calibration", "train", "test", "train", "train", "train")
_HOPELESS = 60  # drafts without one usable pair
_GOLDEN_RATIO = 0.6180339887


def due_chunks(store: Store) -> list[StoredChunk]:
    """Those never labelled, and then those that time allowed only a few requests.

    Every beginning of either is spread evenly over the documents.
    """
    due, begun = store.requests_due(), {labelling.chunk for labelling in store.labellings()}
    spread = sorted(enumerate(store.chunks()), key=lambda item: item[0] * _GOLDEN_RATIO % 1)
    return sorted((c for _, c in spread if c.id in due), key=lambda chunk: chunk.id in begun)


def drop_outdated(store: Store, corpus: MaskedCorpus, prompts: Prompts) -> None:
    """Forgets the labellings whose chunk the teacher would now be shown differently."""
    outdated = [
        labelling.chunk
        for labelling in store.labellings()
        if labelling.seen != _seen(corpus.chunk(labelling.chunk), prompts)
    ]
    with store.transaction():
        store.drop_labellings(outdated)
        reattach(store)


def label(
    store: Store,
    corpus: MaskedCorpus,
    load: Callable[[], Teacher],
    deadline: float,
    seed: int,
    workers: Workers = HERE,
    together: int = 1,
) -> None:
    """Labels chunks, at most `together`, until the deadline. `load` gives a worker its teacher."""
    pairs, chunks, due = store.pairs(), due_chunks(store), store.requests_due()
    asked = set(map(question_key, [*(p.question for p in pairs), *store.judged_questions()]))
    # A second copy of a passage would carry it from one split into another, so only one is taught.
    taught = {corpus.chunk(pair.chunk).digest: pair.chunk for pair in pairs if not pair.by_people}
    phrased = {pair.chunk for pair in pairs if pair.is_phrase and not pair.by_people}
    kept, requests, done = len(pairs), 0, 0
    jobs = (
        _Job([(corpus.chunk(c.id), due[c.id]) for c in batch], left / workers.count)
        for batch, left in _batches(chunks, together, deadline)
    )
    end = time.time() + deadline - time.monotonic()  # on a clock that other machines share
    results = workers.map(partial(_Labeller, load, asked, taught, end, seed), jobs)
    with stage("Labelling", deadline) as bar, closing(results):
        for batch in results if bar.has_time() else []:
            for record, labels in batch:
                # A worker elsewhere does not know what the others have written since it started.
                digest = corpus.chunk(record.chunk).digest
                first = taught.get(digest, record.chunk) == record.chunk
                new = [p for p in labels.pairs if first and question_key(p.question) not in asked]
                labels.drops.update([DUPLICATE] * (len(labels.pairs) - len(new)))
                has_phrase = any(pair.is_phrase for pair in new)
                split = _SPLITS[len(phrased) % len(_SPLITS)] if has_phrase else "train"
                phrased |= {record.chunk} if has_phrase else set()
                store.put_labelling(replace(record, split=split, drops=dict(labels.drops)), new)
                if FILTERED in labels.drops:
                    where = _place(corpus.chunk(record.chunk))
                    say(f"The teacher's content filter refused a chunk of {where}. It is skipped.")
                requests += labels.requests
                kept += len(new)
                asked |= {question_key(pair.question) for pair in new}
                if new:
                    taught[digest] = record.chunk
            done += len(batch)
            bar.advance(done / len(chunks), f"{done} of {len(chunks)} chunks, {kept} pairs")
            hopeless = not kept and requests >= _HOPELESS and done >= _HOPELESS // ROUND
            if hopeless or not bar.has_time():
                break


def _batches(
    chunks: list[StoredChunk], most: int, deadline: float
) -> Iterator[tuple[list[StoredChunk], int]]:
    """Each with the number left. One chunk shows the pace, and then none outlasts the deadline."""
    started, given = time.monotonic(), 0
    while given < len(chunks):
        now = time.monotonic()
        fitting = given * (deadline - now) / (now - started + 1e-9) if given else 1
        size = int(max(min(fitting, most), 1))
        yield chunks[given : given + size], len(chunks) - given
        given += size


class _Job(NamedTuple):
    chunks: list[tuple[StoredChunk, int]]  # masked, each with the requests that are due
    left: float  # chunks, for each worker


class _Labeller:
    """One worker. It asks more of each chunk when it has time to spare."""

    def __init__(
        self,
        load: Callable[[], Teacher],
        asked: set[str],
        taught: dict[str, int],
        end: float,
        seed: int,
    ) -> None:
        self._teacher, self._asked, self._taught = load(), asked, taught
        self._end, self._seed = end, seed
        self._started, self._requests = time.monotonic(), 0

    def __call__(self, job: _Job) -> list[tuple[Labelling, ChunkLabels]]:
        rate = self._requests / (time.monotonic() - self._started + 1e-9)
        left = self._end - time.time()
        affordable = max(left if math.isinf(left) else rate * left / job.left, _FEWEST)
        orders = [
            # A chunk that is topped up gets other requests than it had.
            Order(chunk, int(min(affordable, due)), self._seed + -due % ROUND)
            for chunk, due in job.chunks
            if self._taught.get(chunk.digest, chunk.id) == chunk.id
        ]
        try:
            labelled, drops = self._teacher.label(orders, self._asked), []
            made = {o.chunk.id: (o.requests, its) for o, its in zip(orders, labelled, strict=True)}
        except Filtered:  # as it would be again, so nothing stays due
            made, drops = {}, [FILTERED]
        fingerprint, results = self._teacher.backend.fingerprint, []
        for chunk, due in job.chunks:
            count, labels = made.get(chunk.id) or (due, ChunkLabels(drops=Counter(drops)))
            self._requests += labels.requests
            seen = _seen(chunk, self._teacher.prompts)
            record = Labelling(chunk.id, fingerprint, "", {}, labels.sample, seen, count)
            results.append((record, labels))
        return results


def require_pairs(store: Store) -> None:
    if any(pair.split == "train" for pair in store.pairs()):
        return
    labellings = store.labellings()
    samples = [labelling.sample for labelling in labellings if labelling.sample]
    if not labellings:
        raise KBError(
            "The budget ran out before the teacher could start. The index is ready; "
            "run the command again with a larger --budget."
        )
    if not samples and (refused := [one.chunk for one in labellings if FILTERED in one.drops]):
        store.drop_labellings(refused)  # so that they are sent again once the filter is changed
        raise KBError(
            "The teacher's content filter refused every chunk that it was sent. The index is "
            "ready; change the filter or the --teacher, and run the command again."
        )
    if not samples or store.pairs():
        raise KBError("There is too little text to train on. The index is ready; add documents.")
    reasons = ", ".join(f"{reason}: {count}" for reason, count in store.drops().items())
    shown = "\n".join(f"  {sample!r}" for sample in samples[:3])
    raise KBError(
        f"The teacher wrote no usable pairs ({reasons}). It wrote, for example:\n{shown}\n"
        "Choose a stronger --teacher, and check with `kb-distill chunks` that the text is readable."
    )


def _place(chunk: StoredChunk) -> str:
    parts = (chunk.doc, chunk.page and f"page {chunk.page}", chunk.section and f'"{chunk.section}"')
    return ", ".join(str(part) for part in parts if part)


def _seen(shown: StoredChunk, prompts: Prompts) -> str:
    """The English prompts are in the labeller's name; the Chinese ones matter to fewer chunks."""
    is_chinese = chunk_language(shown) == "zh"
    return shown.digest + (prompts.fingerprint(TEACHER_FILES, ["zh"]) if is_chinese else "")
