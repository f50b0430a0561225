"""Turns the questions that the teacher had to answer into pairs, for `--learn-from-use`."""

from collections import defaultdict

from kb_distill.store import NewPair, Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.pairs import ASKED
from kb_distill.teaching.checks import check_draft, check_new, question_key

LEAST_CONFIDENCE = 0.6


def adopt(store: Store) -> int:
    """Considers each logged question once, and returns how many pairs it added."""
    with store.transaction():
        queries = store.unsettled_teacher_answers()
        if not queries:
            return 0
        corpus, pairs = MaskedCorpus(store), store.pairs(rejected=True)
        # One person's thumbs down, or a rejected pair, stands against every repeat of a question.
        taken = {question_key(query.question) for query in store.faulted_queries()}
        taken |= {question_key(pair.question) for pair in pairs}
        by_chunk = defaultdict(list)
        for pair in pairs:
            by_chunk[pair.chunk].append(pair.question)
        added = 0
        for query in queries:
            question, answer, chunk = query.question.strip(), query.answer, query.chunk
            if (
                answer
                and chunk
                and query.confidence >= LEAST_CONFIDENCE
                and not query.follow_up
                and not check_draft(question, answer, corpus.chunk(chunk))
                and not check_new(question, by_chunk[chunk], taken)
            ):
                store.add_pair(chunk, NewPair(ASKED, question, answer), train=False)
                store.settle_query(query.id, "adopted")
                taken.add(question_key(question))
                by_chunk[chunk].append(question)
                added += 1
            else:
                store.settle_query(query.id, "passed")
    return added
