"""A second `ingest` never surprises. Every model is scripted."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from scripted_ingest import THINGS, World, manual

from kb_distill import KBError, KnowledgeBase, review
from kb_distill.answering.choosing import Reading
from kb_distill.calibration.held_out import Trial
from kb_distill.cli.display import show_status
from kb_distill.documents import files
from kb_distill.pipeline import changes, indexing, judging
from kb_distill.store import Query, people
from kb_distill.store.pairs import ROUND


@pytest.fixture
def world(monkeypatch):
    return World(monkeypatch)


@pytest.fixture
def book(tmp_path):
    (tmp_path / "book.md").write_text(manual())
    return tmp_path / "book.md"


@pytest.fixture
def kb(world, book, tmp_path):
    kb = KnowledgeBase(tmp_path / "kb")
    kb.ingest(book, budget="all")
    return kb


def asked(kb):
    return {pair.question: pair.answer for pair in kb.pairs()}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (manual(heading="Depot"), {}),
        (manual(filler="Mind the stepp."), {}),
        (manual().replace("\n\n#", "\n\n"), {"chunk_size": 200}),
        (manual(), {"teacher": "another"}),
    ],
)
def test_what_people_wrote_outlasts_a_change(kb, book, text, options):
    first, second, *_ = kb.pairs()
    with kb.store() as store:
        review.reject(store, first.id)
        review.edit(store, second.id, "In which bay do we put it?", second.answer)
        review.attach(store, kb.load().retriever, "where's the cikx kept", "bay 11")
        chunk = store.chunks()[3].id
        store.log_query(
            Query("q", 0, "?", "a", chunk, "auto", "", True, 1, 1, None, correction="b")
        )
    book.write_text(text)
    assert kb.ingest(book, budget="all", **options).detached_pairs == 0
    assert asked(kb)["In which bay do we put it?"] == second.answer
    assert asked(kb)["where's the cikx kept"] == "bay 11"
    assert first.question not in asked(kb)
    with kb.store() as store:
        assert [query.correction for query in store.open_corrections()] == ["b"]
    kb.remove("book.md")
    assert b"cikx" not in (kb.folder / "kb.sqlite").read_bytes()


def test_a_pair_that_no_longer_fits_is_listed_until_it_does(kb, book):
    with kb.store() as store:
        review.attach(store, kb.load().retriever, "where's the cikx kept", "bay 11")
    book.write_text(manual().replace("bay 11.", "bay 99."))
    status = kb.ingest(book, budget="all")
    assert "where's the cikx kept" not in asked(kb) and "1 of your pairs" in show_status(status)
    with kb.store() as store:
        assert [(pair.doc, pair.answer) for pair in people.detached(store)] == [
            ("book.md", "bay 11")
        ]
    book.write_text(manual())
    assert kb.ingest(book, index_only=True).detached_pairs == 0
    assert asked(kb)["where's the cikx kept"] == "bay 11"


def test_a_persons_pair_does_not_stop_the_teacher(world, book, tmp_path):
    kb = KnowledgeBase(tmp_path / "kb")
    kb.ingest(book, index_only=True)
    with kb.store() as store:
        review.attach(store, kb.load().retriever, "Which bay has the cikx?", "bay 11")
    kb.ingest(budget="all")
    assert "Where is the cikx kept?" in asked(kb)


def test_peoples_questions_become_pairs_only_on_request_and_go_when_rejected(kb):
    question, chunk = "Which bay holds our balx just now?", kb.chunks()[0].id
    with kb.store() as store:
        row = Query(
            "q", 0, question, "bay 0", chunk, "auto", "teacher", True, 1, 1, None, form="phrase"
        )
        store.log_query(row)
    kb.ingest(budget="all")
    assert question not in asked(kb)
    kb.ingest(budget="all", learn_from_use=True)
    with kb.store() as store:
        review.reject(store, next(pair.id for pair in kb.pairs() if pair.question == question))
        store.expire_queries(1, 9)
    assert b"just now" not in (kb.folder / "kb.sqlite").read_bytes()


def test_a_finite_budget_is_kept_and_a_larger_one_tops_up(world, book, tmp_path):
    kb, world.request_seconds, world.epochs_in_time = KnowledgeBase(tmp_path / "kb"), 1, 1
    first = kb.ingest(book, budget="10m")
    assert first.seconds < 600 and first.unfinished and "Run ingest again" in show_status(first)
    assert sum(count for _, count in world.requests) < ROUND * len(THINGS)
    while kb.status().unfinished:
        assert len(world.trainings) < 6
        last = kb.ingest(budget="all")
    assert sum(count for _, count in world.requests) == ROUND * len(THINGS)
    assert [done for _, done, _ in world.trainings][-3:] == [0, 1, 2]
    assert "again" not in show_status(last) and "--budget" not in show_status(last)
    assert kb.ingest(budget="all").active_version == last.active_version


def test_training_options_are_remembered(kb, world):
    options = {"alpha": 0.3, "temperature": 2.0, "epochs": 5, "batch": 4, "seed": 7}
    kb.ingest(budget="all", **options)
    kb.ingest(budget="all")
    kb.ingest(budget="all", seed=8)
    _, tuned, reseeded = (vars(settings) for _, _, settings in world.trainings)
    assert options.items() <= tuned.items() and (options | {"seed": 8}).items() <= reseeded.items()


def test_text_that_was_read_is_not_read_again_after_a_stop(world, book, tmp_path, monkeypatch):
    kb = KnowledgeBase(tmp_path / "kb")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(indexing, "_embed", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        kb.ingest(book, index_only=True)
    monkeypatch.setattr(changes, "read_document", None)
    assert kb.ingest(book, index_only=True).chunks == len(THINGS)
    assert kb.chunks()[0].headings == ("Store 0",) and not (kb.folder / "reading").exists()


def test_a_fault_in_one_reader_costs_one_file(world, book, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("Lunch is at noon.")
    monkeypatch.setattr(files, "read_plain_text", lambda text: [][0])
    result = KnowledgeBase(tmp_path / "kb").ingest(tmp_path, index_only=True)
    (failure,) = result.failures
    assert result.documents == 1 and "notes.txt" in failure and "IndexError" in failure


def test_calibration_spares_the_test_split_and_keeps_the_users_questions(kb, tmp_path):
    held_out = sum(pair.split == "calibration" for pair in kb.pairs())
    assert kb.calibrate().calibration["questions"] == held_out
    lines = (
        {"question": f"{t} is kept where?", "answers": [f"bay {n}"]} for n, t in enumerate(THINGS)
    )
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, lines)))
    kb.calibrate(tmp_path / "q.jsonl")
    retrained = kb.ingest(budget="all", seed=1)
    assert retrained.active_version == "v4"
    assert [retrained.calibration[key] for key in ("source", "questions")] == ["questions", 40]
    assert kb.calibrate().calibration["source"] == "pairs"


def test_a_version_answers_by_the_policy_that_it_was_saved_with(kb):
    question, path = "Where is the balx kept?", kb.folder / "versions/v1/version.json"
    assert kb.ask(question).form == "phrase"
    record = json.loads(path.read_text())
    record["policy"]["shown"] = 1.0
    path.write_text(json.dumps(record))
    assert kb.ask(question).form == "extract"
    path.write_text("{")
    with pytest.raises(KBError, match=r"version\.json"):
        kb.ask(question)


def test_promotion_does_not_get_round_the_bound(kb):
    question = "Where is the balx kept?"
    assert not kb.ask(question).escalated
    assert kb.calibrate(max_error=0.01).threshold is None
    kb.promote("v1")
    assert kb.ask(question).escalated and "--max-error 0.01" in show_status(kb.status())


@pytest.mark.parametrize(
    ("lost", "won", "shelved"),
    [(2, 1, False), (0, 0, False), (9, 0, True), (1, 2, False), (0, 9, False)],
)
def test_only_a_loss_beyond_noise_shelves_a_student(lost, won, shelved):
    answers = [("b", "a")] * lost + [("a", "b")] * won + [("a", "a")] * (12 - lost - won)
    trials = [
        Trial("?", ["a"], readings={"student": Reading(new, 0, None), "v1": Reading(old, 0, None)})
        for new, old in answers
    ]
    assert bool(judging.shortfall(trials, "v1")) == shelved
    assert bool(judging.shortfall(trials, "v1", must_gain=True)) == (won < 9)


class Life(RuleBasedStateMachine):
    """One knowledge base, with two documents of eight facts each."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.kb = KnowledgeBase(Path(self.folder.name, "kb"))
        self.things = {"a.md": THINGS[:8], "b.md": THINGS[8:16]}
        self.held, self.written, self.rejected = (
            set(),
            {},
            {},
        )  # the last two: a document by question
        self.edit("a.md", "Store", 8, {})

    def teardown(self):
        self.folder.cleanup()

    def ingest(self, *paths, **options):
        try:
            self.kb.ingest(paths, budget="all", **options)
        except KBError as error:
            assert "too little text" in str(error) or "no usable pairs" in str(error)

    @rule(
        doc=st.sampled_from(["a.md", "b.md"]),
        heading=st.sampled_from(["Store", "Depot"]),
        facts=st.sampled_from([4, 8]),
        options=st.sampled_from([{}, {"index_only": True}, {"chunk_size": 300}, {"mask": "none"}]),
    )
    def edit(self, doc, heading, facts, options):
        path = Path(self.folder.name, doc)
        path.write_text(manual(self.things[doc][:facts], heading))
        self.ingest(path, **options)
        self.held.add(doc)

    @precondition(lambda self: self.held)
    @rule(teacher=st.sampled_from(["one", "two"]))
    def change_teacher_and_repeat(self, teacher):
        self.ingest(teacher=teacher)
        before = self.kb.pairs(), self.kb.versions(), self.kb.chunks()
        self.ingest()
        assert (self.kb.pairs(), self.kb.versions(), self.kb.chunks()) == before

    @precondition(lambda self: self.held)
    @rule(data=st.data(), purge=st.booleans())
    def remove(self, data, purge):
        doc = data.draw(st.sampled_from(sorted(self.held)))
        self.kb.remove(doc, purge=purge)
        self.held.remove(doc)
        self.written = {q: home for q, home in self.written.items() if home != doc}
        self.rejected = {q: home for q, home in self.rejected.items() if home != doc}

    @precondition(lambda self: self.kb.pairs())
    @rule(data=st.data(), verb=st.sampled_from(["import", "edit", "reject"]))
    def judge(self, data, verb):
        pair = data.draw(st.sampled_from(self.kb.pairs()))
        doc = next(chunk.doc for chunk in self.kb.chunks() if chunk.id == pair.chunk)
        own = f"{pair.question} Asked as number {pair.id}{len(self.written)}?"
        with self.kb.store() as store:
            if verb == "import":
                thing = THINGS[int(pair.answer.split()[1])]
                own = f"{thing} kept{'?' * (len(self.written) + 1)}"
                own = own if not any(q.startswith(f"{thing} ") for q in self.written) else None
                if own:
                    review.attach(store, self.kb.load().retriever, own, pair.answer)
            elif verb == "edit":
                review.edit(store, pair.id, own, pair.answer)
            else:
                review.reject(store, pair.id)
                self.rejected[pair.question], own = doc, None
        if verb != "import":
            self.written.pop(pair.question, None)
        if own:
            self.written[own] = doc
            self.rejected.pop(own, None)

    @precondition(lambda self: len(self.kb.versions()) > 1)
    @rule(data=st.data())
    def promote_and_roll_back(self, data):
        active = self.kb.status().active_version
        name = data.draw(st.sampled_from([v.name for v in self.kb.versions() if not v.active]))
        assert self.kb.promote(name) == name
        if active and data.draw(st.booleans()):
            assert self.kb.rollback() == active

    @invariant()
    def nothing_that_a_person_wrote_is_lost(self):
        with self.kb.store() as store:
            waiting = {pair.question for pair in people.detached(store)}
        assert self.written.keys() <= asked(self.kb).keys() | waiting
        assert not self.rejected.keys() & asked(self.kb).keys()

    @invariant()
    def nothing_removed_is_served(self):
        stored = (self.kb.folder / "kb.sqlite").read_bytes()
        for doc in self.things.keys() - self.held:
            assert not [thing for thing in self.things[doc] if thing.encode() in stored]
            if self.held:
                answer = self.kb.ask(f"Where is the {self.things[doc][0]} kept?")
                assert doc not in {source.doc for source in answer.sources + answer.nearest}


def test_a_knowledge_base_over_its_life(world):
    run_state_machine_as_test(Life, settings=settings(max_examples=10, stateful_step_count=12))


def test_what_was_passed_over_is_in_the_result(world, tmp_path):
    for name in ("a.md", "draft.md", "a.png", "b.png", "old.doc"):
        (path := tmp_path / "docs" / name).parent.mkdir(exist_ok=True)
        path.write_text(manual(THINGS[:2]))
    result = KnowledgeBase(tmp_path / "kb").ingest(path.parent, index_only=True, exclude="draft*")
    assert (result.documents, [Path(p).name for p in result.excluded]) == (1, ["draft.md"])
    assert [Path(p).name for p in result.skipped] == ["old.doc", "a.png", "b.png"]
    assert list(result.skipped_by_type.items()) == [(".doc", 1), (".png", 2)]
