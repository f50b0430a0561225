import math
import random
import shutil
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_ingest import FACT, THINGS, fact

from kb_distill import KBError
from kb_distill.core.chunk import Chunk
from kb_distill.models.language_model import load_model
from kb_distill.store import Store, StoredChunk
from kb_distill.store.masked import MaskedCorpus
from kb_distill.teaching import checks, labelling
from kb_distill.teaching.backend import LocalBackend, Spoken
from kb_distill.teaching.labelling import due_chunks, label, require_pairs
from kb_distill.teaching.posing import choose_replies
from kb_distill.teaching.requests import choose_requests
from kb_distill.teaching.teacher import Order, Teacher
from kb_distill.text.prompting import Prompts, draft_text

CHUNK = Chunk(
    "The ferry opened in 1987 and carries twelve cars. Her hull is painted ochre so that it "
    "stands out. To begin a shift, type `sulmctl watch open`. Dogs are not allowed on the ramp.",
    "The ferry",
)


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("When did the ferry open?", "1987", None),
        ("Are dogs allowed on the ramp?", "no", None),
        ("Why?", "1987", checks.MALFORMED),
        ("What year does the excerpt give?", "1987", checks.DEPENDENT),
        ("What does she carry?", "twelve cars", checks.DEPENDENT),
        ("How many hulls has the ferry?", "ochre", checks.MISFIT),
        ("What is painted ochre on the hull?", "the hull", checks.GIVEAWAY),
        ("When did the ferry close?", "1999", checks.UNGROUNDED),
        ("Is Paris in southern France?", "no", checks.UNGROUNDED),
    ],
)
def test_drafts_are_dropped_for_a_named_reason(question, answer, reason):
    assert checks.check_draft(question, answer, CHUNK) == reason


def test_the_second_answer_must_agree_and_be_grounded():
    def check(first, second):
        excerpt = CHUNK.text.partition(".")[0]
        return checks.check_second_answer(
            "What is the ferry's load?", first, second, excerpt, CHUNK
        )

    assert check("twelve", "Twelve cars.") is None
    assert check("opened in 1987 and carries twelve cars", "twelve cars") is None
    assert check("twelve", "1987") == check("no", "no cars") == checks.DISAGREE
    assert check("twelve", "twelve buses") == checks.UNGROUNDED


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("how do I start my shift", None),
        ("shift", checks.MALFORMED),
        ("What does the excerpt say about shifts?", checks.DEPENDENT),
        ("To begin a shift, type sulmctl watch open?", checks.GIVEAWAY),
        ("my kettle never boils", checks.UNGROUNDED),
    ],
)
def test_a_question_that_is_written_to_fit_a_reply_is_checked(question, reason):
    excerpt = "To begin a shift, type `sulmctl watch open`."
    assert checks.check_posed(question, excerpt, CHUNK) == reason


def test_steps_are_chosen_whole_and_become_the_answer():
    steps = "To leave the quay, do this:\n\n1. Raise the ramp by hand.\n2. Release the brake."
    chunk = StoredChunk(steps, "Crossing", id=1, doc="ferry.md", digest="")

    class Asking:
        def write(self, conversations, starts, *arguments, **options):
            return [Spoken(f"{start} get away from the quay?", True) for start in starts]

    (pair,) = Teacher(Asking(), Prompts()).label([Order(chunk, 8, 0)], set())[0].pairs
    assert (pair.answer, pair.is_phrase) == (steps, False)
    assert pair.question.endswith("get away from the quay?")


@given(st.text("aB1 .:\n`?-", max_size=300), st.integers(0, 8))
def test_replies_are_bounded_and_quote_the_chunk(text, count):
    replies = choose_replies(Chunk(text + CHUNK.text, None), count, random.Random(0))
    assert len({reply.excerpt for reply in replies}) == len(replies) <= count
    assert all(reply.excerpt in text + CHUNK.text for reply in replies)


def test_repeats_and_rewordings_are_duplicates():
    first = "When did the ferry first open?"
    assert checks.check_new("When did the ferry open?", [first], set()) == checks.DUPLICATE
    assert checks.check_new(first.upper(), [], {checks.question_key(first)}) == checks.DUPLICATE
    assert checks.check_new("When did the ramp close?", [first], set()) is None


def test_requests_cover_every_kind_that_the_text_offers():
    requests = choose_requests(CHUNK, 100, random.Random(0))
    assert {request.kind for request in requests} == {"fact", "howto", "yes", "no"}
    assert all("sulmctl" in r.excerpt for r in requests if r.kind == "howto")


@given(st.text("aB1 .:\n`?", max_size=300), st.integers(0, 20))
def test_requests_are_bounded_and_quote_the_chunk(text, count):
    requests = choose_requests(Chunk(text + CHUNK.text, None), count, random.Random(0))
    assert min(count, 8) <= len(requests) <= count
    assert all(request.excerpt in text + CHUNK.text for request in requests)


def test_any_stopping_point_is_spread_over_the_book(tmp_path):
    store = Store(tmp_path, create=True)
    store.put_document("/book.txt", "", [Chunk(str(n), None) for n in range(300)])
    order = [int(chunk.text) for chunk in due_chunks(store)]
    assert sorted(order) == list(range(300))
    for count in (10, 30, 100):
        gaps = [b - a for a, b in pairwise([0, *sorted(order[:count]), 300])]
        assert max(gaps) <= 3 * 300 / count


def test_a_teacher_that_writes_no_usable_pair_is_shown(indexed, small_model, tmp_path, monkeypatch):
    for limit in ("_MAX_ENGLISH_DRAFT_TOKENS", "_MAX_QUESTION_TOKENS"):
        monkeypatch.setattr(f"kb_distill.teaching.teacher.{limit}", 1)
    shutil.copytree(indexed.folder, tmp_path, dirs_exist_ok=True)
    store = Store(tmp_path)
    store.update(labeller="cut short")
    teacher = Teacher(LocalBackend(load_model(small_model)), Prompts())
    store.put_document(store.documents()[0].path, "", [CHUNK])
    label(store, MaskedCorpus(store), lambda: teacher, math.inf, seed=0)
    assert set(store.drops()) == {checks.MALFORMED}
    with pytest.raises(KBError, match=r"(?s)no usable pairs \(malformed.*'Question: "):
        require_pairs(store)


@pytest.mark.parametrize(("closed_book", "rounds"), [(False, 1), (True, 3)])
def test_the_closed_book_gets_further_rounds_and_no_pair_twice(tmp_path, closed_book, rounds):
    class Repetitive:
        fingerprint, batches = "", 0

        def write(self, conversations, *arguments, **options):
            if "Question:" not in arguments[0][0]:  # a question for an excerpt
                return [Spoken("", False)] * len(conversations)
            self.batches += 1
            questions = ["When did the ferry open?", f"What happened at try {self.batches}?"]
            texts = [draft_text(questions[n % 2], "1987") for n in range(len(conversations))]
            return [Spoken(text, True) for text in texts]

        def answer(self, conversations, firsts):
            return [Spoken(first, True) for first in firsts]

    store, backend = Store(tmp_path, create=True), Repetitive()
    store.update(labeller="repetitive", closed_book=closed_book)
    store.put_document("/ferry.txt", "", [CHUNK])
    label(store, MaskedCorpus(store), lambda: Teacher(backend, Prompts()), math.inf, seed=0)
    assert backend.batches == rounds
    assert len(store.pairs()) == 1 + rounds


def test_chunks_that_are_labelled_together_keep_their_own_pairs(tmp_path):
    class Copying:
        fingerprint, batches = "", 0

        def write(self, conversations, starts, *arguments, **options):
            self.batches += "Question:" in starts[0]
            facts = (FACT.findall(messages[-1].content)[0] for messages in conversations)
            return [Spoken(draft_text(f"Where is the {t} kept?", bay), True) for t, bay in facts]

        def answer(self, conversations, firsts):
            return [Spoken(FACT.findall(c[-1].content)[0][1], True) for c in conversations]

    def labelled(together):
        store, backend = Store(tmp_path / str(together), create=True), Copying()
        store.update(labeller="copying")
        texts = [f"All winter long: {fact(thing, n)}" for n, thing in enumerate(THINGS[:7])]
        store.put_document("/stores.txt", "", [Chunk(text, None) for text in [*texts, texts[0]]])
        teacher = Teacher(backend, Prompts())
        label(store, MaskedCorpus(store), lambda: teacher, math.inf, 0, together=together)
        assert not store.requests_due()
        return [(p.chunk, p.question, p.answer, p.split) for p in store.pairs()], backend.batches

    (alone, _), (together, batches) = labelled(1), labelled(4)
    assert together == alone and len(alone) == 7
    assert batches == 3


def test_batches_shrink_to_end_at_the_deadline(monkeypatch):
    now, sizes = 0.0, []
    monkeypatch.setattr(labelling.time, "monotonic", lambda: now)
    for batch, _ in labelling._batches(list(range(13)), 4, deadline=115):
        sizes.append(len(batch))
        now += 10 * len(batch)
    assert sizes == [1, 4, 4, 2, 1, 1]
