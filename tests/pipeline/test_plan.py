import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill import KBError
from kb_distill.core.progress import stage
from kb_distill.core.settings import Settings, parse_budget
from kb_distill.pipeline.plan import Plan
from kb_distill.store.versions import Recipe


def test_budgets_are_read_as_people_write_them():
    texts = ["90s", "45m", "45 min", "1.5H", "1h30m", "all"]
    assert [parse_budget(text) for text in texts] == [90, 2700, 2700, 5400, 5400, math.inf]


@pytest.mark.parametrize(
    "options",
    [{"budget": b} for b in ("", "45", "-5m", "soon", "5s")]
    + [{"alpha": 1.1}, {"alpha": math.nan}, {"temperature": 2.5}, {"epochs": 0}]
    + [{"chunk_size": 5}, {"mask": "all"}, {"max_error": 0}, {"max_error": 20}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(KBError, match=next(iter(options))):
        Settings(**options)


@given(st.floats(1, 1e6), st.integers(0, 1000))
def test_the_stages_share_the_budget_in_order(seconds, unlabelled):
    now = time.monotonic()
    plan = Plan.until(now + seconds, unlabelled)
    assert (
        now
        <= plan.labelling
        <= plan.rewording
        < plan.doubting
        < plan.teacher_scoring
        < plan.training
        < plan.marking
        < plan.calibration
        < plan.end
    )
    assert plan.end == now + seconds


def test_a_stage_past_its_deadline_has_no_time():
    with stage("late", time.monotonic() - 1) as late, stage("open") as unbounded:
        assert not late.has_time()
        assert unbounded.has_time()


def test_only_more_pairs_for_the_same_method_extend_a_recipe():
    earlier = Recipe("method", [1, 2])
    assert Recipe("method", [1, 2, 3]).extends(earlier)
    assert not Recipe("method", [1, 3]).extends(earlier)
    assert not Recipe("other", [1, 2, 3]).extends(earlier)
