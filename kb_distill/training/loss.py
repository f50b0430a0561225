"""The distillation loss, for a teacher of which only the top-k probabilities are known."""

import torch
import torch.nn.functional as F
from torch import Tensor


def distillation_loss(
    logits: Tensor,
    labels: Tensor,
    top_tokens: Tensor,
    top_probs: Tensor,
    has_soft: Tensor,
    temperature: float,
    alpha: float,
) -> Tensor:
    """alpha·CE + (1 − alpha)·T²·KL(teacher ‖ student) for each of n tokens.

    The KL is over k + 1 outcomes: the teacher's top tokens, and all the others as one.

    Args:
        logits: (n, vocabulary), the student's.
        labels: (n,) token ids.
        top_tokens: (n, k) token ids.
        top_probs: (n, k), the teacher's at `temperature`; a row's sum may be below 1.
        has_soft: (n,) booleans. Where false, the loss is the cross-entropy alone.
    """
    cross_entropy = F.cross_entropy(logits, labels, reduction="none")
    log_student = F.log_softmax(logits / temperature, dim=-1)
    # A finite floor, since the gradient of a logsumexp over nothing but -inf is not a number.
    log_rest = log_student.scatter(1, top_tokens, -1e4).logsumexp(-1, keepdim=True)
    student = torch.cat([log_student.gather(1, top_tokens), log_rest], dim=1)
    teacher = torch.cat([top_probs, (1 - top_probs.sum(-1, keepdim=True)).clamp_min(0)], dim=1)
    kl = F.kl_div(student, teacher, reduction="none").sum(-1)
    mixed = alpha * cross_entropy + (1 - alpha) * temperature**2 * kl
    return torch.where(has_soft, mixed, cross_entropy)
