import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from kb_distill.calibration.threshold import BREAK_EVEN, Outcome, calibrate
from kb_distill.core.statistics import rate_interval


def drawn(count, shift, seed=0, teacher=0.8):
    """A student that is right as often as its log-odds, plus `shift`, say."""
    rng = random.Random(seed)
    odds = [rng.gauss(1, 1.5) for _ in range(count)]
    return [
        Outcome(x, float(rng.random() < expit(x + shift)), rng.random() < teacher) for x in odds
    ]


@pytest.mark.parametrize(("shift", "on_pairs"), [(1.0, 0.0), (-1.0, -1.0)])
def test_the_shift_is_recovered_but_pairs_never_raise_it(shift, on_pairs):
    outcomes = drawn(3000, shift)
    assert calibrate(outcomes, "questions", None).shift == pytest.approx(shift, abs=0.15)
    assert calibrate(outcomes, "pairs", None).shift == pytest.approx(on_pairs, abs=0.15)


def test_a_stronger_teacher_leaves_the_student_less():
    weak, strong = (calibrate(drawn(500, 0, teacher=t), "questions", None) for t in (0.6, 0.9))
    assert weak.share > 90 > 50 > strong.share > 0


def test_a_student_that_did_not_learn_answers_nothing_and_is_told_why():
    for outcomes in ([], drawn(100, shift=-6), drawn(3, shift=5)):
        found = calibrate(outcomes, "pairs", None)
        assert found.threshold is None and found.reason and found.share == 0


SCORES = st.sampled_from([0.0, 0.6, 1.0])
ODDS = st.sampled_from([-math.inf, -1.0, 0.5, 2.0, 3.0])


@given(st.lists(st.builds(Outcome, ODDS, SCORES, SCORES), max_size=30))
def test_what_the_student_keeps_costs_no_quality(outcomes):
    outcomes = outcomes + [Outcome(9.0, 1.0, 1.0)] * 5
    found = calibrate(outcomes, "questions", None)
    kept = [o for o in outcomes if expit(o.log_odds + found.shift) >= found.threshold]
    assert sum(o.student - o.teacher for o in kept) > -1e-9
    assert found.share == round(100 * len(kept) / len(outcomes), 1)
    assert calibrate(outcomes, "pairs", None).threshold > BREAK_EVEN - 1e-6


def test_the_bound_holds_in_nineteen_runs_of_twenty():
    population, broken, given_a_threshold = drawn(20_000, 0), 0, 0
    for seed in range(100):
        found = calibrate(drawn(200, 0, seed + 1), "questions", 0.2)
        if found.threshold is not None:
            cut = math.log(found.threshold / (1 - found.threshold)) - found.shift
            wrong = [not o.student for o in population if o.log_odds >= cut]
            broken += sum(wrong) > 0.2 * len(wrong)
            given_a_threshold += 1
    assert given_a_threshold > 50
    assert broken <= 5


@pytest.mark.parametrize(("passages", "holds"), [(True, True), (False, False)])
def test_the_bound_holds_when_a_passages_questions_go_wrong_together(passages, holds):
    """A student that errs on 22% of passages must seldom be proved to err on at most 20%."""
    rng, proved = random.Random(0), 0
    for _ in range(300):
        rights = [float(rng.random() > 0.22) for _ in range(25)]
        outcomes = [
            Outcome(3.0, right, 1.0, n if passages else None) for n, right in enumerate(rights)
        ]
        proved += calibrate(outcomes * 8, "pairs", 0.2).threshold is not None
    assert (proved <= 0.05 * 300) == holds
    flawless = [Outcome(3.0, 1.0, 1.0, n) for n in range(25)]
    assert calibrate(flawless * 8, "pairs", 0.2).threshold is not None


def test_too_few_pairs_for_a_bound_says_how_many_more():
    perfect = [Outcome(3.0, 1.0, 1.0)]
    reason = calibrate(perfect * 10, "pairs", 0.2).reason
    more = int(reason.split()[-2])
    assert calibrate(perfect * (10 + more), "pairs", 0.2).threshold is not None
    assert calibrate(perfect * (10 + more // 2), "pairs", 0.2).threshold is None


def test_the_interval_is_clopper_pearsons():
    assert rate_interval(0, 10) == (0.0, 30.8)
    assert rate_interval(5, 10) == (18.7, 81.3)
