"""What the stages of one ingest share: the budget, and the things that all of them use."""

import math
import time
from dataclasses import dataclass
from functools import cached_property

from kb_distill.answering.evidence import Search
from kb_distill.calibration.held_out import masked_search
from kb_distill.core.policy import POLICY, Policy
from kb_distill.core.progress import duration
from kb_distill.core.settings import Settings
from kb_distill.retrieval.search import Retriever
from kb_distill.store import Store
from kb_distill.store.masked import MaskedCorpus
from kb_distill.store.versions import Version, starter
from kb_distill.text.prompting import Prompts


@dataclass(frozen=True)
class Plan:
    """When each stage must end, by `time.monotonic`. Time that one leaves over goes to the next."""

    unlabelled: int
    labelling: float
    rewording: float
    doubting: float
    teacher_scoring: float
    training: float
    marking: float
    calibration: float
    end: float

    @classmethod
    def until(cls, end: float, unlabelled: int, *, closed_book: bool = False) -> Plan:
        if math.isinf(end):
            return cls(unlabelled, end, end, end, end, end, end, end, end)
        now = time.monotonic()
        left = max(end - now, 0.0)
        # Calibration and scoring see a bounded sample, so their share shrinks as budgets grow.
        finishing = min(max(0.12 * left, 80), 0.3 * left, 600)
        # With nothing to label, this stage also has to load the teacher.
        teacher_scoring = min((0.1 if unlabelled else 0.25) * left, 300)
        learning = left - finishing - teacher_scoring
        labelling = (0.3 if closed_book else 0.55) * learning if unlabelled else 0
        rewording = labelling + (0.2 * learning if closed_book else 0)
        doubting = rewording + 0.09 * learning
        return cls(
            unlabelled,
            labelling=now + labelling,
            rewording=now + rewording,
            doubting=now + doubting,
            teacher_scoring=now + doubting + teacher_scoring,
            training=end - finishing - 0.04 * learning,
            marking=end - finishing,
            calibration=end - 0.4 * finishing,
            end=end,
        )

    def describe(self) -> str:
        if math.isinf(self.end):
            return f"Plan: label the {self.unlabelled} chunks that are left, then train and score."
        scoring = self.end - self.marking + self.teacher_scoring - self.doubting
        steps = [
            f"{duration(self.marking - self.teacher_scoring)} to train",
            f"{duration(scoring)} to calibrate and score",
        ]
        if self.unlabelled:
            labelling = duration(self.doubting - time.monotonic())
            steps.insert(
                0, f"{labelling} to label {self.unlabelled} chunks or an even spread of them"
            )
        return f"Plan: at most {', '.join(steps)}."


@dataclass(frozen=True)
class Run:
    store: Store
    settings: Settings
    prompts: Prompts
    corpus: MaskedCorpus
    plan: Plan
    retriever: Retriever

    @cached_property
    def starter(self) -> Version | None:
        return found[1] if (found := starter(self.store)) else None

    @property
    def policy(self) -> Policy:
        """A student answers as its starter does."""
        return self.starter.policy if self.starter else POLICY

    @property
    def search(self) -> Search:
        return masked_search(self.retriever, self.corpus)
