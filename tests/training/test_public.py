import gzip
import json
import random
from collections import Counter

import pytest
from click.testing import CliRunner
from installation import SMALL
from scripted_ingest import THINGS, World, fact, manual

from kb_distill import KBError, KnowledgeBase
from kb_distill.answering.answerer import student_reader
from kb_distill.answering.marking import read_marker
from kb_distill.answering.reader import ModelReader
from kb_distill.cli import main
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.text.prompting import NO_ANSWER, Prompts
from kb_distill.text.squad import best_f1
from kb_distill.training.public import lessons, read_passages

COLOURS = ["red", "green", "blue", "yellow", "white", "black", "brown"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]


@pytest.fixture
def file(tmp_path):
    rng, lines = random.Random(0), []
    for number in range(160):
        thing, bay = rng.choice(THINGS), rng.randrange(100)
        colour, day = rng.choice(COLOURS), rng.choice(DAYS)
        facts = {
            (f"Where is the {thing} kept?", f"bay {bay}"): fact(thing, bay),
            ("What colour are the doors?", colour): f"The doors are all painted {colour}.",
            ("When do deliveries come?", day): f"Deliveries come every {day}.",
        }
        questions = [{"question": question, "answers": [answer]} for question, answer in facts]
        questions += [
            {"question": "Is it dry there?", "answers": ["no" if number % 8 else "yes"]},
            {"question": "Who keeps it?", "answers": ["the harbour steward"]},
        ]
        passage = " ".join(rng.sample(list(facts.values()), 3))
        lines.append({"title": f"Depot {number // 2}", "passage": passage, "questions": questions})
    with gzip.open(tmp_path / "depots.jsonl.gz", "wt") as out:
        out.write("\n".join(map(json.dumps, lines)))
    return tmp_path / "depots.jsonl.gz"


def test_every_lesson_is_true_of_its_passage(file):
    passages = read_passages([file], seed=0)
    shown = [
        (one.chunk, one.pair.question, one.pair.answer if one.own else NO_ANSWER)
        for one in lessons(passages, seed=0)
    ]
    replies = Counter(reply for _, _, reply in shown)
    assert abs(replies["yes"] - replies["no"]) <= 1 < replies["yes"]
    assert "the harbour steward" not in replies and 0.05 < replies[NO_ANSWER] / len(shown) < 0.2
    own = {(p.title, q.question): q.answers[0] for p in passages for q in p.questions[:1]}
    for chunk, question, reply in shown:
        if reply == NO_ANSWER:
            assert fact(question.split()[3], own[chunk.section, question][4:]) not in chunk.text
    titles = [{p.title for p in passages if p.held_out == held} for held in (True, False)]
    assert all(titles) and not titles[0] & titles[1]


def test_a_knowledge_bases_pairs_take_their_turn_beside_a_large_file(file, tmp_path, monkeypatch):
    World(monkeypatch)
    (tmp_path / "book.md").write_text(manual())
    kb = KnowledgeBase(tmp_path / "kb")
    kb.ingest(tmp_path / "book.md", index_only=True)
    with pytest.raises(KBError, match="has no pairs"):
        read_passages([file, kb.folder], seed=0)
    kb.ingest(budget="all")
    first = read_passages([file, kb.folder], seed=0)[:4]
    assert [passage.title.split()[0] for passage in first] == ["Depot", "Store"] * 2


def test_the_gold_answer_that_is_taught_is_the_likest_and_none_means_silence(tmp_path):
    answers = ["kept in bay 7 by the steward", "bay 7,", "in bay 7", "7"]
    questions = [
        {"question": "Who painted it?", "answers": []},
        {"question": "Where is the rope?", "answers": [*answers, "bay 7"]},
    ]
    line = {"passage": "The rope is kept in bay 7 by the steward.", "questions": questions}
    (tmp_path / "one.jsonl").write_text(json.dumps(line))
    silent, answered = lessons(read_passages([tmp_path / "one.jsonl"], seed=0), seed=0)
    assert not silent.answers and silent.evidence() == [False]
    assert answered.answers and answered.pair.answer == "bay 7"


def test_a_knowledge_base_gives_only_the_look_alikes_that_do_not_answer(tmp_path, monkeypatch):
    World(monkeypatch)
    (tmp_path / "book.md").write_text(manual())
    monkeypatch.setattr("kb_distill.teaching.doubting.overlap", lambda text, answer: 0)
    (kb := KnowledgeBase(tmp_path / "kb")).ingest(tmp_path / "book.md", budget="all")
    with kb.store() as store:
        found, asked = store.look_alikes(), {pair.id: pair.question for pair in store.pairs()}
        store.put_look_alikes({pair: (chunk, 0.2) for pair, (chunk, _) in found.items()})
        silent, unjudged, *_ = found
        store.put_look_alikes(
            {silent: (found[silent][0], 0.9), unjudged: (found[unjudged][0], None)}
        )
    questions = [q for passage in read_passages([kb.folder], seed=0) for q in passage.questions]
    assert [q.question for q in questions if not q.answers] == [asked[silent]]


@pytest.mark.parametrize("text", ["", "not json", '{"passage": "A.", "questions": [{"q": 1}]}'])
def test_a_file_of_another_form_is_named(tmp_path, text):
    (tmp_path / "bad.jsonl").write_text(text)
    with pytest.raises(KBError, match=r"bad\.jsonl"):
        read_passages([tmp_path / "bad.jsonl"], seed=0)


def test_a_built_starter_beats_its_base_and_answers_a_book(file, small_model, tmp_path):
    kb = KnowledgeBase(tmp_path / "kb")
    options = [
        "--student",
        SMALL,
        "--examples",
        "90",
        "--batch",
        "1",
        "--marked",
        "40",
        "--kb",
        str(kb.folder),
    ]
    result = CliRunner().invoke(main, ["starter", str(file), *options], catch_exceptions=False)
    assert [path.name for path in kb.folder.iterdir()] == ["starter"], result.output

    held_out = [passage for passage in read_passages([file], seed=0) if passage.held_out]

    def f1(*adapter):
        reader = ModelReader(load_model(small_model, *adapter), Prompts().student)
        return sum(
            best_f1(max(proposals.answers, key=lambda p: p.log_prob).answer, asked.answers)
            for passage in held_out[:6]
            for asked in passage.questions[:1]
            for proposals in [reader.propose(asked.question, passage.chunk)]
        )

    assert f1(kb.folder / "starter", tmp_path / "cache") > f1() + 1
    reader = student_reader(kb.folder, ModelRef(SMALL), kb.folder / "starter")
    found = [
        asked.answers[0] + "." in passage.passage[best.start : best.end]
        for passage in held_out[:6]
        for asked in passage.questions[:3]
        for marks in [reader.skim(asked.question, passage.chunk).marks]
        for best in [max(marks, key=lambda mark: mark.probability)]
    ]
    assert sum(found) >= 0.8 * len(found) > 0  # by chance it would be a third
    (tmp_path / "book.md").write_text(f"{fact('rope', 7)} {fact('lamp', 12)}")
    assert kb.ingest(tmp_path / "book.md", index_only=True, student=SMALL).starter
    assert kb.ask("Where is the lamp kept?", "starter").answer == "bay 12"

    first, second = kb.folder / "starter", tmp_path / "second"
    further = ["--from", first, "--out", second, "--examples", "0", "--marked", "1"]
    further += ["--student", SMALL]
    CliRunner().invoke(main, ["starter", str(file), *map(str, further)], catch_exceptions=False)
    before, after = read_marker(first), read_marker(second)
    assert 0 < (after - before).norm() < 0.2 * before.norm()
