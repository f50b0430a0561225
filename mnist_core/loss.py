"""The distillation loss of Hinton, Vinyals and Dean (2015), written out as its formula."""

import torch.nn.functional as F
from torch import Tensor


def distillation_loss(
    student_logits: Tensor,
    teacher_logits: Tensor,
    labels: Tensor,
    temperature: float,
    alpha: float,
) -> Tensor:
    """Return alpha·CE + (1 − alpha)·T²·KL(teacher ‖ student), averaged over the batch.

    Args:
        student_logits: (batch, classes).
        teacher_logits: (batch, classes). No gradient flows into them.
        labels: (batch,) class indices.
        temperature: T, which softens both sides of the KL term. The cross-entropy is at T = 1.
        alpha: the weight of the labels, from 0 (soft targets alone) to 1 (labels alone).
    """
    if not temperature > 0:
        raise ValueError(f"temperature must be above 0, not {temperature}")
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must be from 0 to 1, not {alpha}")
    cross_entropy = F.cross_entropy(student_logits, labels)
    soft_targets = F.softmax(teacher_logits.detach() / temperature, dim=-1)
    log_student = F.log_softmax(student_logits / temperature, dim=-1)
    kl = F.kl_div(log_student, soft_targets, reduction="batchmean")
    # The KL term's gradient shrinks as 1/T²; undoing that keeps alpha's meaning at every T.
    return alpha * cross_entropy + (1 - alpha) * temperature**2 * kl
