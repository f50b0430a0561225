import pytest

from mnist_core.gain import paired_gain
from mnist_core.report import Results
from mnist_core.settings import Settings


def test_interval_is_that_of_the_paired_differences():
    # Differences 1, 2, 3: a mean of 2 and a deviation of 1. t is 4.3027 at two degrees of freedom.
    gain = paired_gain([91, 52, 73], [90, 50, 70])
    margin = 4.3027 / 3**0.5
    assert gain.mean == 2
    assert gain.interval_95 == pytest.approx((2 - margin, 2 + margin), abs=1e-4)


def test_one_seed_gives_no_interval():
    assert str(paired_gain([98.5], [98.75])) == "-0.25 points (one seed, so no interval)"


def test_a_teacher_worse_than_the_plain_student_is_pointed_out():
    names = ["teacher", "student_normal", "student_distill"]
    results = Results(Settings(), parameters=dict.fromkeys(names, 1))
    results.add_seed(dict(zip(names, [99, 98, 98.5], strict=True)), seconds=1)
    assert "Note" not in results.table()
    results.add_seed(dict(zip(names, [97, 98, 98], strict=True)), seconds=1)
    assert "teacher of seed 1 (97.00%) is worse than the plain student" in results.table()
