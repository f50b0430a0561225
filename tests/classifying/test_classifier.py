"""The real student, under a teacher on loopback that goes by keywords."""

import json
import re
import shutil
from itertools import product

import pytest
import torch
from click.testing import CliRunner
from fault_server import AZURE, reply
from sentence_transformers import SentenceTransformer

from kb_distill import Classifier, KBError
from kb_distill.classifying import student
from kb_distill.classifying.inputs import Label
from kb_distill.classifying.teacher import Teacher, _odds
from kb_distill.cli import main
from kb_distill.models.hub import ModelRef

pytestmark = pytest.mark.model

# The names say nothing, so all that the student knows has come from the teacher or the examples.
TOPICS = {
    "desk_a": ["invoice", "bill", "refund"],
    "desk_b": ["parcel", "delivery", "courier"],
    "desk_c": ["password", "login", "username"],
}
FORMS = ["My {} is wrong", "Help with a {}", "Where is the {}?", "About my {}", "No {} yet"]
ADDRESS = "ada.lovelace@analytical-engines.org"
NEW = {"I have a problem with the invoice": "desk_a", "The parcel is late": "desk_b"}


def by_keyword(body):
    text, *options = body["messages"][-1]["content"].split("\n")
    if "forbidden" in text:
        return AZURE
    label = next((n for n, words in TOPICS.items() if re.search("|".join(words), text)), "none of")
    letter = next((line[0] for line in options if label.replace("_", " ") in line), "yes")
    return reply(letter, [(letter.encode(), -0.01)])


@pytest.fixture
def train(fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(student, "_FEWEST_STEPS", 6)
    fake.usual = by_keyword
    texts = [form.format(word) for words in TOPICS.values() for form, word in product(FORMS, words)]
    (tmp_path / "texts.txt").write_text("\n".join([*texts, f"bill {ADDRESS}", "forbidden bill"]))
    (tmp_path / "labels.txt").write_text("\n".join(TOPICS))
    rows = (
        f"{end} {word},{n}" for n, ws in TOPICS.items() for word, end in product(ws, ["A", "Our"])
    )
    (tmp_path / "examples.csv").write_text("\n".join(["text,label", *rows]))
    command = f"classify train texts.txt --labels labels.txt --teacher m --teacher-url {fake.url}"
    return lambda *more: CliRunner().invoke(main, [*command.split(), "--out", "out", *more])


def test_the_teachers_labels_reach_a_student_that_was_stopped_on_the_way(
    train, fake, monkeypatch, tmp_path
):
    def stopped_once(self, batch, beliefs, loss=student.Student._loss):
        steps.append(batch)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return loss(self, batch, beliefs)

    steps = []
    monkeypatch.setattr(student, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(student.Student, "_loss", stopped_once)
    assert train().exit_code == 130
    with pytest.raises(KBError, match="no finished classifier"):
        Classifier("out")
    asked, result = len(fake.requests), train()
    assert result.exit_code == 0, result.output
    assert len(fake.requests) == asked + 1  # which checks the address
    assert steps[3] == steps[2] and "only agreement with the teacher" in result.stdout
    stored = b"".join(p.read_bytes() for p in (tmp_path / "out").rglob("*.json*"))
    assert "@" in str(fake.requests) and ADDRESS not in f"{fake.requests} {stored}"

    classifier = Classifier("out")
    found = classifier.predict_all([*NEW, "Jupiter has many moons", " "], "student")
    assert [one.label for one in found] == [*NEW.values(), None, None]
    vectors = SentenceTransformer("out").encode(list(NEW), convert_to_tensor=True).cpu()
    assert (vectors @ classifier._head["weights"].T).argmax(1).tolist() == [0, 1]

    (tmp_path / "new.txt").write_text(f"The parcel for {ADDRESS}")
    command = ["classify", "predict", "out", "--file", "new.txt", "--json", "--threshold", "1"]
    line = json.loads(CliRunner().invoke(main, command).stdout)
    assert line.pop("confidence") > 0.9 and ADDRESS not in str(fake.requests)
    assert line == {
        "text": f"The parcel for {ADDRESS}",
        "label": "desk_b",
        "answered_by": "teacher",
        "escalated": True,
    }

    moved = Classifier(shutil.move("out", "moved"))
    with pytest.raises(KBError, match="may not use the server"):
        moved.predict("my login", "teacher")
    assert CliRunner().invoke(main, ["trust", fake.url, "--kb", "moved"]).exit_code == 0
    assert moved.predict("my login", "teacher").label == "desk_c"


def test_a_student_that_loses_on_held_back_examples_gives_way_to_the_baseline(train, monkeypatch):
    card = json.loads(train("--examples", "examples.csv", "--json").stdout)
    assert (card["against"], card["kept"], card["student"]["of"]) == ("examples", "student", 6)

    def learn_nonsense(self, *_):
        self.head = torch.eye(4, 384)[[0, 0, 0, 1]]

    monkeypatch.setattr(student.Student, "learn", learn_nonsense)
    assert "the baseline is kept" in train("--examples", "examples.csv").stdout
    assert [one.label for one in Classifier("out").predict_all(NEW, "student")] == [*NEW.values()]


def test_a_folder_of_other_files_is_left_alone(train, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "config.json").write_text("mine")
    assert "holds other files" in train().stderr
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]


def test_a_local_teacher_gives_probabilities_over_the_shortlist(small_model, tmp_path):
    labels, prior = [Label(f"label {n}") for n in range(9)], torch.eye(10)[:4].mean(0)
    teacher = Teacher(ModelRef(str(small_model)), tmp_path, labels, {}, torch.zeros(0, 2))
    (said,) = teacher.ask(["Hello"], torch.zeros(1, 2), prior[None])
    assert float(said.sum()) == pytest.approx(1) and said[:4].all() and not said[4:9].any()


def test_a_reply_without_log_probabilities_counts_by_its_letter():
    assert _odds("**B.** bills", b"", "ABC") == pytest.approx([0.033, 0.933, 0.033], abs=0.001)
    assert not any(_odds("I cannot say.", b"", "ABC"))
