"""Shares a run's budget among its stages."""

import math
import time
from dataclasses import dataclass

from kb_distill.progress import duration


@dataclass(frozen=True)
class Plan:
    """When each stage must end, by `time.monotonic`. Time that one leaves over goes to the next."""

    labelling: float
    teacher_scoring: float
    training: float
    calibration: float
    end: float

    @classmethod
    def until(cls, end: float) -> "Plan":
        if math.isinf(end):
            return cls(end, end, end, end, end)
        now = time.monotonic()
        left = max(end - now, 0.0)
        # Calibration and scoring see a bounded sample, so their share shrinks as budgets grow.
        finishing = min(max(0.12 * left, 80), 0.3 * left, 600)
        teacher_scoring = min(0.06 * left, 300)
        labelling = 0.68 * (left - finishing - teacher_scoring)
        return cls(
            labelling=now + labelling,
            teacher_scoring=now + labelling + teacher_scoring,
            training=end - finishing,
            calibration=end - 0.5 * finishing,
            end=end,
        )

    def describe(self, unlabelled: int) -> str:
        if math.isinf(self.end):
            return f"Plan: label all {unlabelled} chunks that are left, then train and score."
        labelling = self.labelling - time.monotonic()
        training = self.training - self.teacher_scoring
        scoring = self.end - self.training + self.teacher_scoring - self.labelling
        return (
            f"Plan: up to {duration(labelling)} to label {unlabelled} chunks, or an even spread of "
            f"them; {duration(training)} to train; {duration(scoring)} to calibrate and score."
        )
