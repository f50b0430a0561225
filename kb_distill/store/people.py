"""Keeps what people wrote or judged when its chunk is cut anew.

Such a pair is detached from the chunk that goes, and attached again to the chunk of the same
document that bears its answer out. One that fits none stays detached, and is tried at each change.
"""

from dataclasses import dataclass

from kb_distill.store import NewPair, Store, StoredChunk
from kb_distill.store.masked import MaskedCorpus
from kb_distill.text.matching import contains, is_grounded, is_yes_or_no, overlap

_SAME_PASSAGE = 0.4  # the share of one's tokens that the other has


@dataclass(frozen=True)
class Detached:
    id: int
    doc: str
    question: str
    answer: str
    review: str | None
    passage: str  # that it was on


def detached(store: Store) -> list[Detached]:
    """Rejections aside, which only wait for their pair to be written again."""
    names = {document.id: document.name for document in store.documents()}
    return [
        Detached(number, names[document], pair.question, pair.answer, review, passage)
        for number, document, pair, review, passage in store.detached_pairs()
        if review != "rejected"
    ]


def reattach(store: Store) -> None:
    with store.transaction():
        if not (waiting := store.detached_pairs()):
            return
        names, corpus = {d.id: d.name for d in store.documents()}, MaskedCorpus(store)
        for number, document, pair, review, passage in waiting:
            if chunk := _home(pair, passage, corpus.of_document(names[document]), corpus):
                added = store.add_pair(chunk.id, pair, train=False)
                store.drop_detached(number)
                if review:
                    store.review_pair(added, review)


def _home(
    pair: NewPair, passage: str, chunks: list[StoredChunk], corpus: MaskedCorpus
) -> StoredChunk | None:
    """The likest to its old passage. An answer that is elsewhere by chance does not count."""
    verbatim = contains(passage, pair.answer) and not is_yes_or_no(pair.answer)

    def belongs(chunk: StoredChunk) -> bool:
        # The teacher's answer holds stand-ins, and a person's the originals.
        grounded = any(
            contains(c.text, pair.answer) if verbatim else is_grounded(pair.answer, c)
            for c in (chunk, corpus.chunk(chunk.id))
        )
        on_topic = overlap(f"{chunk.section or ''} {chunk.text}", pair.question) >= 0.5
        return grounded and (on_topic or not is_yes_or_no(pair.answer))

    def likeness(chunk: StoredChunk) -> float:
        """Either may have been cut from the other."""
        return max(overlap(passage, chunk.text), overlap(chunk.text, passage))

    alike = sorted((c for c in chunks if likeness(c) >= _SAME_PASSAGE), key=likeness, reverse=True)
    return next(filter(belongs, alike), None)
