"""Spends the teacher's time on a knowledge base, storing each chunk's pairs as they are made."""

import time

from kb_distill.errors import KBError
from kb_distill.material import Material
from kb_distill.progress import stage
from kb_distill.prompting import TEACHER_FILES, Prompts, chunk_language
from kb_distill.store import Labelling, Store, StoredChunk
from kb_distill.teaching.checks import question_key
from kb_distill.teaching.teacher import Teacher

# Requests for one chunk. With fewer, reading the passage is most of the cost.
FEWEST, MOST = 8, 20
# Chunks that yield pairs take these splits in turn, so even a short document gets all three.
_SPLITS = ("train", "train", "calibration", "train", "test", "train", "train", "train")
_HOPELESS = 60  # drafts without one usable pair
_GOLDEN_RATIO = 0.6180339887


def unlabelled(store: Store) -> list[StoredChunk]:
    """In an order of which every beginning is spread evenly over the documents."""
    done = {labelling.chunk for labelling in store.labellings()}
    spread = sorted(enumerate(store.chunks()), key=lambda item: item[0] * _GOLDEN_RATIO % 1)
    return [chunk for _, chunk in spread if chunk.id not in done]


def drop_outdated(store: Store, material: Material, prompts: Prompts) -> None:
    """Forgets the labellings whose chunk the teacher would now be shown differently."""
    store.drop_labellings(
        [
            labelling.chunk
            for labelling in store.labellings()
            if labelling.seen != _seen(material.chunk(labelling.chunk), prompts)
        ]
    )


def label(store: Store, material: Material, teacher: Teacher, deadline: float, seed: int) -> None:
    """Labels chunks until the deadline, asking more of each when there is time to spare."""
    pairs, chunks = store.pairs(), unlabelled(store)
    asked = {question_key(pair.question) for pair in pairs}
    digests = {chunk.id: chunk.digest for chunk in store.chunks()}
    taught = {digests[pair.chunk] for pair in pairs}
    kept = len(pairs)
    started, requests = time.monotonic(), 0
    with stage("Labelling", deadline) as bar:
        for done, chunk in enumerate(chunks):
            if not bar.has_time() or (not kept and requests >= _HOPELESS):
                break
            now = time.monotonic()
            affordable = requests / (now - started + 1e-9) * (deadline - now) if requests else 0
            count = int(min(max(affordable / (len(chunks) - done), FEWEST), MOST))
            # A second copy of a passage would carry it from one split into another.
            shown = material.chunk(chunk.id)
            lesson = teacher.label(shown, 0 if chunk.digest in taught else count, asked, seed)
            split = _SPLITS[len(taught) % len(_SPLITS)]
            record = Labelling(
                chunk.id,
                teacher.speaker.fingerprint,
                split,
                dict(lesson.drops),
                lesson.sample,
                _seen(shown, teacher.prompts),
            )
            store.put_labelling(record, lesson.pairs)
            requests += lesson.requests
            kept += len(lesson.pairs)
            asked |= {question_key(pair.question) for pair in lesson.pairs}
            if lesson.pairs:
                taught.add(chunk.digest)
            bar.advance((done + 1) / len(chunks), f"{done + 1} chunks, {kept} pairs")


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
