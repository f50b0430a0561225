"""People's verdicts on pairs, and pairs of their own. The next training obeys both."""

import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from safetensors.numpy import load

from kb_distill.core.errors import KBError
from kb_distill.core.policy import POLICY
from kb_distill.models import byte_targets
from kb_distill.store import NewPair, Pair, Store, StoredChunk
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching.checks import question_key
from kb_distill.text.kinds import kind_of
from kb_distill.text.matching import contains, is_grounded, is_yes_or_no
from kb_distill.text.question_file import Question, as_typed

if TYPE_CHECKING:
    from kb_distill.retrieval.search import Retriever

MAX_ANSWER_CHARS = 1000


@dataclass(frozen=True)
class Item:
    """A pair with its passage, masked as in training."""

    id: int
    question: str
    answer: str
    split: str
    doubt: float | None  # 1 - the teacher's probability of the answer; None without soft targets
    passage: str
    doc: str
    page: int | None
    section: str | None


@dataclass(frozen=True)
class Imported:
    ids: list[int]
    unsupported: list[dict[str, int | str]]  # each with its line and the reason
    no_longer_held_out: int  # chunks


def queue(store: Store, limit: int | None = None) -> list[Item]:
    """The pairs that nobody has judged, the most doubtful first."""
    with store.transaction(write=False):
        corpus = MaskedCorpus(store)
        waiting = [(_doubt(p), p) for p in store.pairs(soft_targets=True) if p.review is None]
    waiting.sort(key=lambda item: -(item[0] or 0))
    return [_item(corpus, pair, doubt) for doubt, pair in waiting[:limit]]


def find(store: Store, id: int) -> Item:
    """Any pair, judged or not."""
    pair = _pair(store, id, soft_targets=True)
    return _item(MaskedCorpus(store), pair, _doubt(pair))


def accept(store: Store, id: int) -> None:
    """Also takes back a rejection."""
    store.review_pair(_pair(store, id).id, "accepted")


def reject(store: Store, id: int) -> None:
    store.review_pair(_pair(store, id).id, "rejected")


def edit(store: Store, id: int, question: str, answer: str) -> int:
    """Returns the pair's id, which is new if its text is."""
    pair, corpus = _pair(store, id), MaskedCorpus(store)
    question, answer = _checked(question, answer)
    shown = corpus.pair(pair)
    if (question, answer) == (shown.question, shown.answer):
        accept(store, id)
        return id
    original = next(chunk for chunk in store.chunks() if chunk.id == pair.chunk)
    if not any(is_grounded(answer, chunk) for chunk in (corpus.chunk(pair.chunk), original)):
        raise KBError(
            f"The passage of pair {id} does not bear that answer out. "
            "Use the passage's own words, or reject the pair."
        )
    return store.edit_pair(id, question, answer)


def attach(store: Store, retriever: Retriever, question: str, answer: str) -> int:
    """Stores a pair for training, on the chunk that bears its answer out, and returns its id."""
    return attach_to(store, supporting_chunks(retriever, question, answer)[0], question, answer)


def attach_to(
    store: Store, chunk: StoredChunk, question: str, answer: str, kind: str | None = None
) -> int:
    """It replaces any pair of that chunk with the same question."""
    question, answer = _checked(question, answer)
    key = question_key(question)
    with store.transaction():
        for pair in store.pairs():
            if pair.chunk == chunk.id and question_key(pair.question) == key:
                same = (pair.answer, pair.split) == (answer, "train")
                store.review_pair(pair.id, "accepted" if same else "rejected")
                if same:
                    return pair.id
        new = NewPair(kind or kind_of(question, [answer]), question, answer)
        added = store.add_pair(chunk.id, new, train=True)
        store.review_pair(added, "accepted")
    return added


def attach_all(store: Store, retriever: Retriever, questions: Iterable[Question]) -> Imported:
    """Each question with the first of its answers that a chunk bears out."""
    held_out, ids = _held_out_chunks(store), []
    unsupported: list[dict[str, int | str]] = []
    for question in questions:
        for answer in question.answers or [""]:
            try:
                ids.append(attach(store, retriever, question.question, answer))
                break
            except KBError as error:
                reason = str(error)
        else:
            unsupported.append({"line": question.line, "reason": reason})
    return Imported(ids, unsupported, len(held_out - _held_out_chunks(store)))


def supporting_chunks(retriever: Retriever, question: str, answer: str) -> list[StoredChunk]:
    """At least one, the likeliest first."""
    from kb_distill.answering.routing import best_relevance
    from kb_distill.retrieval.search import SHORTLIST

    question, answer = _checked(question, answer)
    # The words of a yes or no prove nothing, so its passage must be clearly about the question.
    bare = is_yes_or_no(answer)
    least = POLICY.doubtful if bare else POLICY.irrelevant
    hits = retriever.search(question, SHORTLIST)
    chunks = [hit.chunk for hit in hits if best_relevance([hit]) >= least]
    verbatim = [chunk for chunk in chunks if bare or contains(chunk.text, answer)]
    if found := verbatim or [chunk for chunk in chunks if is_grounded(answer, chunk)]:
        return found
    raise KBError(
        "No passage about that question bears the answer out. Use the documents' own words; "
        "`kb-distill search` shows the passages."
    )


def _checked(question: str, answer: str) -> tuple[str, str]:
    question = as_typed(question).strip()
    if not answer.strip():
        raise KBError("There is no answer. Write one.")
    if len(answer) > MAX_ANSWER_CHARS:
        raise KBError(f"The answer is over {MAX_ANSWER_CHARS} characters long. Shorten it.")
    if any("\ud800" <= char <= "\udfff" for char in answer):
        raise KBError("The answer is not valid Unicode. Send it as UTF-8.")
    return question, unicodedata.normalize("NFC", answer).replace("\r\n", "\n").strip()


def _doubt(pair: Pair) -> float | None:
    if not pair.soft_targets:
        return None
    if pair.tokenizer == byte_targets.FINGERPRINT:
        rows = byte_targets.opinions(pair.soft_targets, 1)[0]
    else:
        soft = {name: array.tolist() for name, array in load(pair.soft_targets).items()}
        tops = map(zip, soft["top_tokens"], soft["top_log_probs"], strict=True)
        rows = list(zip(soft["tokens"], map(list, tops), strict=True))
    # A token may be too unlikely to be among those stored.
    return round(1 - math.exp(sum(dict(top).get(token, -math.inf) for token, top in rows)), 4)


def _item(corpus: MaskedCorpus, pair: Pair, doubt: float | None) -> Item:
    shown, chunk = corpus.pair(pair), corpus.chunk(pair.chunk)
    place = chunk.doc, chunk.page, chunk.section
    return Item(pair.id, shown.question, shown.answer, pair.split, doubt, chunk.text, *place)


def _pair(store: Store, id: int, *, soft_targets: bool = False) -> Pair:
    for pair in store.pairs(soft_targets=soft_targets, rejected=True):
        if pair.id == id:
            return pair
    raise KBError(f"There is no pair {id}. `kb-distill pairs` lists them.")


def _held_out_chunks(store: Store) -> set[int]:
    return {pair.chunk for pair in store.pairs() if pair.split != "train"}
