"""Finds the passages that only look like a question's own, and has the teacher judge them.

A look-alike often does answer, in other words. Taught as one that does not, it would make the
student decline what the book covers. But the teacher alone finds an answer in most look-alikes that
have none, so the reranker has a say too.
"""

import random
from collections.abc import Iterator, Sequence

from scipy.special import expit, logit

from kb_distill.answering.reader import Reader, SilentIfFiltered
from kb_distill.core.progress import stage
from kb_distill.retrieval.encoders import titled
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Pair, Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.text.matching import is_yes_or_no, overlap

PAIRS_FOR_EACH = 2  # look-alike, at least; more of them would teach the student to decline


def judge_look_alikes(
    store: Store, corpus: MaskedCorpus, retriever: Retriever, teacher: Reader, deadline: float
) -> None:
    """One that there is no time for stays a passage that does not answer, until a later run."""
    pairs = {pair.id: pair for pair in corpus.pairs() if pair.split == "train"}
    store.put_look_alikes(dict(_new_look_alikes(list(pairs.values()), corpus, retriever)))
    due = sorted(  # by chunk, so that each is read once
        (chunk, pair)
        for pair, (chunk, silent) in store.look_alikes().items()
        if silent is None and pair in pairs
    )
    with stage("Judging", deadline) as bar:
        for done, (chunk, pair) in enumerate(due, 1):
            if not bar.has_time():
                break
            question, other = pairs[pair].question, corpus.chunk(chunk)
            silent = SilentIfFiltered(teacher).skim(question, other).silent
            passages = [titled(corpus.chunk(pairs[pair].chunk)), titled(other)]
            own, its = map(float, retriever.reranker.relevance(question, passages))
            store.put_look_alikes({pair: (chunk, float(expit(logit(silent) + own - its)))})
            bar.advance(done / len(due), f"{done} of {len(due)} look-alike passages")


def _new_look_alikes(
    pairs: Sequence[Pair], corpus: MaskedCorpus, retriever: Retriever
) -> Iterator[tuple[int, tuple[int, None]]]:
    """Only among the passages of these pairs: held-out ones stay unseen, and in training the
    question joins those that its look-alike already has, at no cost in reading."""
    trained_on, known = {pair.chunk for pair in pairs}, corpus.look_alikes()
    fresh = [pair for pair in pairs if pair.id not in known and not is_yes_or_no(pair.answer)]
    lacking = len(pairs) // PAIRS_FOR_EACH - sum(pair.id in known for pair in pairs)
    askers = random.Random(0).sample(fresh, len(fresh))[: max(lacking, 0)]
    shortlists = retriever.shortlists([pair.question for pair in askers]) if askers else []
    for pair, shortlist in zip(askers, shortlists, strict=True):
        for other in (c.id for c in shortlist if c.id != pair.chunk and c.id in trained_on):
            if overlap(corpus.chunk(other).text, pair.answer) < 0.5:
                yield pair.id, (other, None)
                break
