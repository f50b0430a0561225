import json

import pytest

from mnist_core.report import Outcome, Results, Run, paired_gain
from mnist_core.settings import Settings


def test_interval_is_that_of_the_paired_differences():
    # Differences 1, 2, 3: a mean of 2 and a deviation of 1. t is 4.3027 at two degrees of freedom.
    gain = paired_gain([91, 52, 73], [90, 50, 70])
    margin = 4.3027 / 3**0.5
    assert gain.mean == 2
    assert gain.interval_95 == pytest.approx((2 - margin, 2 + margin), abs=1e-4)


def test_one_seed_gives_no_interval():
    assert str(paired_gain([98.5], [98.75])) == "-0.25 points (one seed, so no interval)"


def test_a_teacher_worse_than_the_plain_student_is_pointed_out(tmp_path):
    def run_seed(seed):
        outcome = Outcome({"teacher": [99, 97][seed], "plain": 98}, {"teacher": "plain"})
        outcome.check_teacher("teacher", "plain", seed)
        return outcome

    table = Results(Run(Settings(seeds=2), tmp_path)).collect(run_seed).table()
    assert "teacher of seed 1 (97.00%) is worse than the plain student" in table
    assert "seed 0" not in table


def test_an_interrupted_run_keeps_its_finished_seeds(tmp_path):
    def run_seed(seed):
        if seed == 1:
            raise KeyboardInterrupt
        return Outcome({"taught": 99, "plain": 98}, {"taught": "plain"})

    with pytest.raises(KeyboardInterrupt):
        Results(Run(Settings(), tmp_path)).collect(run_seed)
    assert json.loads((tmp_path / "results.json").read_text())["gains"]["taught"]["mean"] == 1
