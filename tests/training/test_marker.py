import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from kb_distill import KBError
from kb_distill.answering.marking import MARKER, features, read_marker
from kb_distill.core.chunk import Chunk
from kb_distill.store import Pair
from kb_distill.text.prompting import Prompts
from kb_distill.training import marker
from kb_distill.training.lessons import Lesson

CHUNK = Chunk("The cap is green. Raise the ramp first. Then sound the horn. The hull is green.", "")


@pytest.mark.parametrize(
    ("kind", "question", "answer", "own", "silent", "evidence"),
    [
        ("fact", "What colour is the hull?", "green", True, None, [3]),
        ("task", "How?", "Raise the ramp first. Then sound the horn.", True, None, [1, 2]),
        ("task", "How?", "You first raise the ramp and then sound the horn", True, None, [1, 2]),
        ("task", "How?", "Ask the steward, who has a key to the hut.", True, None, None),
        ("yesno", "Is the cap green?", "yes", True, None, None),
        ("fact", "What colour is the flag?", "red", False, None, []),
        ("fact", "What colour is the flag?", "red", False, 0.9, []),
        ("fact", "What colour is the flag?", "red", False, 0.1, None),
    ],
)
def test_a_lessons_evidence(kind, question, answer, own, silent, evidence):
    found = Lesson(CHUNK, Pair(kind, question, answer), own, silent).evidence()
    assert (found and [n for n, marked in enumerate(found) if marked]) == evidence


@given(passage=st.text("ab .\né中😀<|im_end|>", min_size=1), question=st.text("ab?", min_size=1))
def test_the_tokens_of_a_passage_are_found_in_its_prompt(tokenizer, passage, question):
    text = f"x {passage} y"
    messages = Prompts().student(Chunk(text, "Title"), question)
    tokens, ends = tokenizer.prompt(messages), tokenizer.ends(messages, text)
    inside = [token for token, end in zip(tokens, ends, strict=True) if 0 < end <= len(text)]
    assert tokenizer.decode(inside).strip() == text


def test_a_head_counts_against_the_sentence_that_it_favours():
    attention = torch.tensor([[0.5, 0.1, 0.1, 0.1, 0.2], [0.0, 0.0, 0.0, 0.8, 0.2]])
    found = features(attention, [0, 2, 4, 9, 12], [(0, 4), (5, 9)], silent=0.5)
    expected = [[0, -6, math.log(2), 0, 1], [-math.log(2), 0, 0, 0, 1]]
    torch.testing.assert_close(found, torch.tensor(expected))


def test_the_regression_is_scikit_learns():
    torch.manual_seed(0)
    rows = 3 * torch.randn(400, 8)
    labels = (rows[:, 0] - rows[:, 1] + torch.randn(400) > 0).float()
    theirs = LogisticRegression(C=1 / marker._STIFFNESS, fit_intercept=False, tol=1e-8)
    expected = torch.tensor(theirs.fit(rows, labels).coef_[0]).float()
    torch.testing.assert_close(
        marker.regress(rows, labels, torch.zeros(8)), expected, atol=1e-3, rtol=0
    )


def test_the_teachers_doubt_is_shared_out_as_the_start_ranks_the_sentences(monkeypatch):
    class Reader:
        def features(self, question, chunk):
            return torch.tensor([[0.8], [0.4], [0.2], [0.1]]).logit()

    monkeypatch.setattr(marker, "regress", lambda rows, targets, start: targets)
    lesson = Lesson(CHUNK, Pair("fact", "What colour is the flag?", "red"), False, 0.6)
    targets = marker.fit_marker(Reader(), [lesson], torch.ones(1), 0.5, math.inf)
    assert targets.tolist() == pytest.approx([0.2, 0.1, 0.05, 0.025])


def test_a_damaged_marker_is_named(tmp_path):
    assert read_marker(tmp_path) is None
    (tmp_path / MARKER).write_text("cut short")
    with pytest.raises(KBError, match=MARKER):
        read_marker(tmp_path)
