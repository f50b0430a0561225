"""Spends the teacher's time on a knowledge base, storing each chunk's pairs as they are made."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

from kb_distill.errors import KBError
from kb_distill.material import Material
from kb_distill.progress import stage
from kb_distill.prompting import TEACHER_FILES, Prompts, chunk_language
from kb_distill.store import Labelling, Store, StoredChunk
from kb_distill.teaching.checks import DUPLICATE, question_key
from kb_distill.teaching.teacher import ROUND, Lesson, Teacher
from kb_distill.workers import HERE, Workers

# Requests for one chunk. With fewer, reading the passage is most of the cost.
_FEWEST = 8
_CLOSED_BOOK_ROUNDS = 3  # with no passage to read, a fact that has no pair is never known
# Chunks that yield pairs take these splits in turn, so even a short document gets all three.
_SPLITS = ("train", "train", "calibration", "train", "test", "train", "train", "train")
_HOPELESS = 60  # drafts without one usable pair
_GOLDEN_RATIO = 0.6180339887


def unlabelled(store: Store) -> list[StoredChunk]:
    """In an order of which every beginning is spread evenly over the documents."""
    done = {labelling.chunk for labelling in store.labellings()}
    spread = sorted(enumerate(store.chunks()), key=lambda item: item[0] * _GOLDEN_RATIO % 1)
    return [chunk for _, chunk in spread if chunk.id not in done]


def most_requests(store: Store) -> int:
    """For one chunk, when there is time."""
    return ROUND * (_CLOSED_BOOK_ROUNDS if store.get("closed_book") else 1)


def drop_outdated(store: Store, material: Material, prompts: Prompts) -> None:
    """Forgets the labellings whose chunk the teacher would now be shown differently."""
    store.drop_labellings(
        [
            labelling.chunk
            for labelling in store.labellings()
            if labelling.seen != _seen(material.chunk(labelling.chunk), prompts)
        ]
    )


def label(
    store: Store,
    material: Material,
    load: Callable[[], Teacher],
    deadline: float,
    seed: int,
    workers: Workers = HERE,
) -> None:
    """Labels chunks until the deadline. `load` gives each worker its teacher."""
    pairs, chunks = store.pairs(), unlabelled(store)
    asked = {question_key(pair.question) for pair in pairs}
    taught = {material.chunk(pair.chunk).digest for pair in pairs}
    kept, requests = len(pairs), 0
    jobs = ((material.chunk(c.id), (len(chunks) - n) / workers.count) for n, c in enumerate(chunks))
    end = time.time() + deadline - time.monotonic()  # on a clock that other machines share
    labeller = partial(_Labeller, load, asked, taught, most_requests(store), end, seed)
    results = workers.map(labeller, jobs)
    with stage("Labelling", deadline) as bar, closing(results):
        for done, (record, lesson) in enumerate(results if bar.has_time() else [], 1):
            # A worker elsewhere does not know what the others have written since it started.
            digest = material.chunk(record.chunk).digest
            new = [
                pair
                for pair in lesson.pairs
                if digest not in taught and question_key(pair.question) not in asked
            ]
            lesson.drops.update([DUPLICATE] * (len(lesson.pairs) - len(new)))
            split = _SPLITS[len(taught) % len(_SPLITS)]
            store.put_labelling(replace(record, split=split, drops=dict(lesson.drops)), new)
            requests += lesson.requests
            kept += len(new)
            asked |= {question_key(pair.question) for pair in new}
            if new:
                taught.add(digest)
            bar.advance(done / len(chunks), f"{done} chunks, {kept} pairs")
            if not bar.has_time() or (not kept and requests >= _HOPELESS):
                break


class _Labeller:
    """One worker. It asks more of each chunk when it has time to spare."""

    def __init__(
        self,
        load: Callable[[], Teacher],
        asked: set[str],
        taught: set[str],
        most: int,
        end: float,
        seed: int,
    ) -> None:
        self._teacher, self._asked, self._taught = load(), asked, taught
        self._most, self._end, self._seed = most, end, seed
        self._started, self._requests = time.monotonic(), 0

    def __call__(self, job: tuple[StoredChunk, float]) -> tuple[Labelling, Lesson]:
        """A job is a masked chunk, and how many are left for each worker."""
        chunk, left = job
        rate = self._requests / (time.monotonic() - self._started + 1e-9)
        affordable = math.inf if math.isinf(self._end) else rate * (self._end - time.time()) / left
        count = int(min(max(affordable, _FEWEST), self._most))
        # A second copy of a passage would carry it from one split into another.
        count = 0 if chunk.digest in self._taught else count
        lesson = self._teacher.label(chunk, count, self._asked, self._seed)
        self._requests += lesson.requests
        fingerprint, seen = self._teacher.speaker.fingerprint, _seen(chunk, self._teacher.prompts)
        return Labelling(chunk.id, fingerprint, "", {}, lesson.sample, seen), lesson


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
    if not samples or store.pairs():
        raise KBError("There is too little text to train on. The index is ready; add documents.")
    reasons = ", ".join(f"{reason}: {count}" for reason, count in store.drops().items())
    shown = "\n".join(f"  {sample!r}" for sample in samples[:3])
    raise KBError(
        f"The teacher wrote no usable pairs ({reasons}). It wrote, for example:\n{shown}\n"
        "Choose a stronger --teacher, and check with `kb-distill chunks` that the text is readable."
    )


def _seen(shown: StoredChunk, prompts: Prompts) -> str:
    """The English prompts are in the labeller's name; the Chinese ones matter to fewer chunks."""
    is_chinese = chunk_language(shown) == "zh"
    return shown.digest + (prompts.fingerprint(TEACHER_FILES, ["zh"]) if is_chinese else "")
