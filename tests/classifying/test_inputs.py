import json

import pytest
import torch
import torch.nn.functional as F
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.classifying import judging
from kb_distill.classifying.inputs import Label, read_examples, read_labels, read_texts
from kb_distill.classifying.spreading import Pile
from kb_distill.cli import main

TEXTS = ['Café, "now"', "- 2 more"]
FILES = {
    "texts.txt": "a\nb\nc\nd\n",
    "labels.txt": "bills\nfaults\n",
    "examples.csv": "text,label\nx,bills",
}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.txt", 'Café, "now"\r\n\r\n- 2 more'.encode("utf-16")),
        ("a.csv", 'id;Text\r\n1;"Café, ""now"""\r\n2;- 2 more\r\n'.encode("cp1252")),
        ("a.csv", 'text\n"Café, ""now"""\n- 2 more\n'.encode("utf-8-sig")),
        ("a.jsonl", "\n".join(json.dumps({"text": text, "n": 1}) for text in TEXTS).encode()),
        ("a.json", json.dumps(TEXTS).encode()),
    ],
)
def test_texts_are_read_as_people_save_them(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read_texts(tmp_path / name) == TEXTS


def test_labels_have_descriptions_and_examples_name_them_in_any_case(tmp_path):
    (tmp_path / "l").write_text("lostCard\n\ntop_up: adding money: any way\n7\n")
    labels = read_labels(tmp_path / "l")
    assert labels == [Label("lostCard"), Label("top_up", "adding money: any way"), Label("7")]
    assert [one.in_words for one in labels[:2]] == ["lost card", "top up: adding money: any way"]
    (tmp_path / "e").write_text('{"text": "a  b", "label": "TOP_UP "}\n{"text": "c", "label": 7}')
    assert read_examples(tmp_path / "e", labels) == {"a b": 1, "c": 2}


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("labels.txt", "\nbills\n", "line 2: It holds only bills"),
        ("labels.txt", "", "line 1: It holds no label"),
        ("labels.txt", "bills\nfaults\nBills: again", "line 3: Bills is also on line 1"),
        ("texts.txt", " \n", "line 1: The file holds no text"),
        ("texts.txt", '{"text": "a"}\n{"body": "b"}', 'line 2: There is no "text"'),
        ("examples.csv", "", "line 1: The file holds no text"),
        ("examples.csv", "text,label\nx,bills\ny,fautls", 'line 3: "fautls" is not among'),
        (
            "examples.csv",
            "text,label\nx,bills\nx,faults",
            "line 3: The same text has the label bills",
        ),
        ("examples.csv", "text,label\nx, y,bills", "line 2: Put a cell"),
        ("examples.csv", "x,bills", 'line 1: No column is headed "text"'),
    ],
)
def test_bad_input_names_its_line_and_makes_nothing(tmp_path, monkeypatch, name, text, said):
    monkeypatch.chdir(tmp_path)
    for file, content in (FILES | {name: text}).items():
        (tmp_path / file).write_text(content)
    command = "classify train texts.txt --labels labels.txt --examples examples.csv --out out"
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 1
    assert f"{name}, {said}" in result.stderr
    assert not (tmp_path / "out").exists()


def clusters(count, each, seed):
    """Tight groups of texts, with names that lie far from their middles."""
    torch.manual_seed(seed)
    middles, labels = torch.randn(count, 32), torch.arange(count).repeat(each)
    texts = F.normalize(middles[labels] + 0.8 * torch.randn(len(labels), 32))
    return texts, F.normalize(middles + 1.5 * torch.randn(count, 32)), labels


def test_neighbours_correct_the_nearest_name_and_the_teacher_corrects_more():
    texts, names, labels = clusters(12, 40, seed=0)
    beliefs = Pile(texts, names).beliefs({}, {})
    wrong = [int((p.argmax(1) != labels).sum()) for p in (texts @ names.T, beliefs)]
    assert wrong[1] < wrong[0] / 2
    taught = {row: torch.eye(13)[-1] for row in range(0, 60, 12)}
    assert (Pile(texts, names).beliefs({}, taught).argmax(1)[::12] == 12).float().mean() > 0.9


@given(st.integers(2, 5), st.integers(2, 6), st.integers(0, 9))
def test_beliefs_are_distributions_and_each_text_is_offered_once(count, each, seed):
    texts, names, _ = clusters(count, each, seed)
    texts[1] = texts[0]
    beliefs = (pile := Pile(texts, names)).beliefs({0: 1}, {})
    torch.testing.assert_close(beliefs.sum(1), torch.ones(len(texts)))
    assert beliefs[0, 1] == 1 and not beliefs[:, -1].any()
    assert sorted(pile.most_telling(beliefs, {0})) == list(range(1, len(texts)))


@pytest.mark.parametrize(("teacher_is_right", "expected"), [(True, 0.8001), (False, 0.5)])
def test_the_threshold_rises_only_for_a_teacher_that_helps(teacher_is_right, expected):
    beliefs = [torch.tensor([p, 1 - p, 0]) for p in (0.55, 0.6, 0.7, 0.8)]
    tried = [(belief, torch.tensor([0.0, 1, 0]), int(teacher_is_right)) for belief in beliefs]
    assert judging.threshold(torch.eye(3), tried) == expected
