import json
import math
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from safetensors.numpy import save

from kb_distill import KBError, KnowledgeBase, review
from kb_distill.cli import main
from kb_distill.core.chunk import Chunk, PageStart
from kb_distill.models import byte_targets
from kb_distill.store import Labelling, NewPair

PASSAGE = "The ferry is ochre and carries forty sheep. Write to jane.doe@example.com about it."


def soft_targets(*probabilities):
    """For an answer whose tokens are all 7, the teacher's second choice."""
    return save(
        {
            "tokens": np.full(len(probabilities), 7, np.int32),
            "top_tokens": np.array([[3, 7]] * len(probabilities), np.int32),
            "top_log_probs": np.array([[0, math.log(p)] for p in probabilities], np.float32),
        }
    )


@pytest.fixture
def kb(tmp_path):
    kb = KnowledgeBase(tmp_path / "kb")
    with kb.store(create=True) as store:
        store.update(labeller="teacher")
        store.put_document("/book.pdf", "", [Chunk(PASSAGE, "Ferry", (PageStart(0, 4, None),))])
        pairs = [
            NewPair("fact", "What colour is the ferry?", "ochre", soft_targets(0.9)),
            NewPair("fact", "Whom do I write to?", "jane.doe@example.com"),
            NewPair("fact", "How many sheep fit?", "ochre", soft_targets(0.5, 0.4)),
        ]
        store.put_labelling(Labelling(1, "", "train", {}, ""), pairs)
    return kb


def run(kb, *arguments, **options):
    arguments = ["review", "--kb", str(kb.folder), *map(str, arguments)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def answers(kb):
    return {pair.id: pair.answer for pair in kb.pairs()}


def test_the_most_doubtful_pair_comes_first(kb):
    items = [json.loads(line) for line in run(kb, "--json").stdout.splitlines()]
    assert [(item["id"], item["doubt"]) for item in items] == [(3, 0.8), (1, 0.1), (2, None)]
    assert (items[0]["doc"], items[0]["page"], items[0]["split"]) == ("book.pdf", 4, "train")
    assert len(run(kb, "--json", "--limit", 1).stdout.splitlines()) == 1


def test_a_remote_teachers_doubt_is_read_too(kb):
    def spelt(top):
        return byte_targets.to_bytes([(b"ochre", [(top, math.log(0.3))]), (b"", [(b"", 0.0)])])

    with kb.store() as store:
        store.drop_labellings([1])
        pairs = [NewPair("fact", "Colour?", "ochre", spelt(top)) for top in (b"ochre", b"red")]
        store.put_labelling(Labelling(1, byte_targets.FINGERPRINT, "train", {}, ""), pairs)
        assert [item.doubt for item in review.queue(store)] == [1, 0.7]


def test_the_queue_is_masked(kb):
    with kb.store() as store:
        item = review.queue(store)[-1]
    assert "jane.doe" not in item.passage
    assert "@" in item.answer and item.answer in item.passage


def test_a_judged_pair_leaves_the_queue_and_a_rejection_can_be_taken_back(kb):
    assert run(kb, "--accept", 1, "--reject", 3).exit_code == 0
    assert [*answers(kb)] == [1, 2]
    with kb.store() as store:
        assert [item.id for item in review.queue(store)] == [2]
    run(kb, "--accept", 3)
    assert [*answers(kb)] == [1, 2, 3]


def test_an_edit_drops_the_soft_targets_only_if_it_changes_something(kb):
    with kb.store() as store:
        assert review.edit(store, 1, "What colour is the ferry?", " ochre ") == 1
    (new,) = json.loads(run(kb, "--edit", 3, "--answer", "forty", "--json").stdout)["edited"]
    with kb.store() as store:
        pairs = {pair.id: pair for pair in store.pairs(soft_targets=True)}
    assert (pairs[new].question, pairs[new].answer) == ("How many sheep fit?", "forty")
    assert 3 not in pairs and pairs[1].soft_targets and not pairs[new].soft_targets


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--accept", 10**30], "There is no pair"),
        (["--accept", 1], "both"),
        (["--edit", 3], "--question"),
        (["--answer", "forty"], "--edit"),
        (["--edit", 3, "--answer", " "], "no answer"),
        (["--edit", 3, "--question", ""], "empty"),
        (["--edit", 3, "--answer", "ninety goats"], "does not bear"),
    ],
)
def test_a_mistake_changes_nothing(kb, arguments, phrase):
    before = answers(kb)
    result = run(kb, "--reject", 1, *arguments)
    assert result.exit_code != 0 and phrase in result.stderr
    assert answers(kb) == before


def test_a_conversation_outlives_slips_and_keeps_its_verdicts_when_cut_off(kb):
    typed = ["?", "e", "", "ninety goats", "e", "", "forty", "R"]
    result = run(kb, input="\n".join(typed) + "\n")
    assert "does not bear" in result.stderr and "Reviewed 2 of 3" in result.stderr
    assert "book.pdf, page 4, Ferry" in result.stdout
    assert answers(kb) == {2: "jane.doe@example.com", 4: "forty"}


@pytest.fixture
def handbook(indexed, tmp_path):
    return KnowledgeBase(shutil.copytree(indexed.folder, tmp_path / "handbook"))


def test_an_import_finds_each_pairs_chunk_and_names_the_lines_without_one(handbook, tmp_path):
    lines = [
        {"question": "What are the skerrins made of?", "answers": ["plywood", "laminated larch"]},
        {"question": "What are the skerrins made of?", "answer": "pressed tin"},
        {"question": "Was Napoleon born in Corsica?", "answer": "yes"},
        {"question": "Who operates the ferry?", "answers": []},
    ]
    file = tmp_path / "pairs.jsonl"
    file.write_text("\n" + "\n".join(map(json.dumps, lines)))
    result = run(handbook, "--import", file, "--json")
    assert [one["line"] for one in json.loads(result.stdout)["unsupported"]] == [3, 4, 5]
    assert result.exit_code == 1 and "line 3: No passage" in result.stderr
    (pair,) = handbook.pairs()
    assert (pair.answer, pair.split) == ("laminated larch", "train")
    assert "laminated larch" in next(c.text for c in handbook.chunks() if c.id == pair.chunk)


@pytest.mark.model
def test_an_import_tells_one_quantity_from_another(tmp_path):
    (tmp_path / "a.md").write_text("The daily dose is 2.5 mg. Samples are stored at -80 C.")
    kb = KnowledgeBase(tmp_path / "kb")
    kb.ingest(tmp_path / "a.md", index_only=True)
    given = {
        "What is the daily dose?": ("2.5 mg", "25 mg"),
        "How are samples stored?": ("-80 C", "80 C"),
    }
    with kb.store() as store:
        for question, (right, wrong) in given.items():
            with pytest.raises(KBError, match="bears the answer out"):
                review.attach(store, kb.load().retriever, question, wrong)
            review.attach(store, kb.load().retriever, question, right)
    assert [pair.answer for pair in kb.pairs()] == ["2.5 mg", "-80 C"]


def test_a_persons_pair_replaces_the_teachers_and_is_trained_on(handbook, indexed):
    question, retriever = "What are the skerrins made of?", indexed.load().retriever
    chunk = next(chunk for chunk in handbook.chunks() if "laminated larch" in chunk.text)
    with handbook.store() as store:
        store.update(labeller="teacher")
        teachers = [NewPair("fact", question, "skerrins"), NewPair("fact", "Why larch?", "larch")]
        store.put_labelling(Labelling(chunk.id, "", "test", {}, ""), teachers)
        added = review.attach(store, retriever, question, "laminated larch")
        assert review.attach(store, retriever, question, "laminated larch") == added
        with pytest.raises(KBError, match="No passage"):
            review.attach(store, retriever, question, "pressed tin")
    found = [(pair.answer, pair.split) for pair in handbook.pairs()]
    assert found == [("larch", "train"), ("laminated larch", "train")]
