import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.core.chunk import Chunk
from kb_distill.core.settings import Settings
from kb_distill.models import byte_targets
from kb_distill.models.hub import ModelRef
from kb_distill.models.language_model import load_model
from kb_distill.pipeline.choice import choose_models, remember
from kb_distill.store import Pair, Store
from kb_distill.teaching.backend import LocalBackend, Spoken
from kb_distill.teaching.ensemble import Ensemble
from kb_distill.text.prompting import Prompts
from kb_distill.training.targets import Targets

CHUNK = Chunk("The hull is red. The ferry opened in 1987.", None)


class Stubborn:
    """Says one word, whatever it is asked."""

    chunks_at_once = 1

    def __init__(self, word, probability):
        self.word, self.probability, self.asked = word, probability, 0

    def answer(self, conversations, firsts):
        self.asked += len(firsts)
        tops = [(self.word.encode(), math.log(self.probability)), (b"green", math.log(0.1))]
        return [Spoken(self.word, True, byte_targets.to_bytes([(tops[0][0], tops)]))] * len(firsts)

    def spell(self, soft_targets):
        return soft_targets


def first_row(spoken, fingerprint, tokenizer):
    pair = Pair("fact", "", spoken.text, spoken.soft_targets, 0, 0, "train", fingerprint)
    row = Targets(tokenizer, ModelRef("unused"), 1.0).of(pair)
    pairs = zip(row["top_tokens"][0], row["top_probs"][0], strict=True)
    return {tokenizer.decode([token]): p for token, p in pairs if p}


def test_an_answer_needs_every_teacher_and_their_soft_targets_are_averaged(small_model, tokenizer):
    local, others = LocalBackend(load_model(small_model)), [Stubborn("red", p) for p in (0.2, 0.8)]
    questions = ["What colour is the hull?", "When did the ferry open?"]
    asked = [Prompts().answer(CHUNK, question) for question in questions], ["red", "1987"]
    alone = local.answer(*asked)
    assert [spoken.finished for spoken in alone] == [True, True]

    ensemble = Ensemble([local, *others])
    agreed, disputed = ensemble.answer(*asked)
    assert (agreed.text, agreed.finished, disputed.finished) == ("red", True, False)
    assert [other.asked for other in others] == [2, 1]
    own = first_row(alone[0], local.fingerprint, tokenizer)
    mean = first_row(agreed, ensemble.fingerprint, tokenizer)
    assert mean["red"] == pytest.approx((own["red"] + 0.2 + 0.8) / 3, abs=0.02)
    assert mean["green"] == pytest.approx((own.get("green", 0) + 0.1 + 0.1) / 3, abs=0.02)


@given(st.lists(st.dictionaries(st.integers(0, 3), st.floats(0, 0.25)), max_size=4))
def test_an_average_is_a_distribution_that_silence_does_not_change(opinions):
    mean = byte_targets.average(opinions)
    assert sum(mean.values()) <= 1 + 1e-9
    assert mean == byte_targets.average([{}, *opinions])


def test_teachers_are_remembered_until_others_are_named(small_model, tmp_path):
    store, names = Store(tmp_path, create=True), ["owner/first", str(small_model.resolve())]

    def chosen(teacher):
        settings = Settings(index_only=True, teacher=teacher)
        remember(store, choose_models(store, settings, "en"), settings, "en")
        return [ref.name for ref in store.state.teachers]

    assert chosen([*names, names[0]]) == names
    assert chosen(None) == names
    assert chosen(small_model) == names[1:]
