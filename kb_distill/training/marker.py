"""Fits a student's marker, on the student as it will answer: merged and quantised."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from kb_distill.answering.reader import ModelReader
from kb_distill.core.progress import stage
from kb_distill.training.lessons import Lesson

# Against the summed loss, so that a few lessons move the weights little from where they start.
_STIFFNESS = 150.0


def fit_marker(
    reader: ModelReader,
    lessons: Sequence[Lesson],
    start: Tensor | None,
    alpha: float,
    deadline: float,
) -> Tensor:
    """From `start`, which is the result if no lesson shows its evidence. Without it, one must.

    A sentence's target is `alpha` of its label. The rest is soft: the judged probability that
    the passage answers, shared out as `start` ranks the sentences.
    """
    rows, targets = [], []
    with stage("Marking", deadline) as bar:
        for done, lesson in enumerate(lessons, 1):
            if evidence := lesson.evidence():
                rows.append(found := reader.features(lesson.pair.question, lesson.chunk))
                target = torch.tensor(evidence, dtype=torch.float32)
                if start is not None and (lesson.own or lesson.silent is not None):
                    before = F.logsigmoid(found @ start)
                    soft = (1 - (lesson.silent or 0)) * (before - before.max()).exp()
                    target = alpha * target + (1 - alpha) * soft
                targets.append(target)
            bar.advance(done / len(lessons), f"{len(rows)} questions")
            if rows and not bar.has_time():
                break
    if start is not None and not rows:
        return start
    return regress(torch.cat(rows), torch.cat(targets), start)


def regress(rows: Tensor, targets: Tensor, start: Tensor | None) -> Tensor:
    """Logistic regression with a pull towards `start`, by Newton's method.

    The last three features are few and not of a head, so they are left almost free.
    """
    x, y = rows.double(), targets.double()
    weights = centre = torch.zeros(x.shape[1]).double() if start is None else start.double()
    pull = torch.full_like(centre, _STIFFNESS)
    pull[-3:] = 1.0 if start is None else _STIFFNESS

    def loss(tried: Tensor) -> Tensor:
        fit = F.binary_cross_entropy_with_logits(x @ tried, y, reduction="sum")
        return fit + pull @ (tried - centre) ** 2 / 2

    for _ in range(12):
        p = (x @ weights).sigmoid()
        slope = x.T @ (p - y) + pull * (weights - centre)
        step = torch.linalg.solve((x.T * (p * (1 - p))) @ x + pull.diag(), slope)
        weights = min((weights - step / 2**halved for halved in range(8)), key=loss)
    return weights.float()
