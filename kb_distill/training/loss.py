"""The distillation loss, for a teacher of which only the top-k probabilities are known."""

import torch
import torch.nn.functional as F
from torch import Tensor

ANY_OTHER = -1  # the label that stands for every token outside the top ones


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
        labels: (n,) token ids, or `ANY_OTHER`.
        top_tokens: (n, k) token ids.
        top_probs: (n, k), the teacher's at `temperature`; a row's sum may be below 1.
        has_soft: (n,) booleans. Where false, the loss is the cross-entropy alone.
    """
    cross_entropy = F.cross_entropy(logits, labels, reduction="none", ignore_index=ANY_OTHER)
    cross_entropy = cross_entropy - (labels == ANY_OTHER) * _log_rest(
        F.log_softmax(logits, dim=-1), top_tokens
    )
    log_student = F.log_softmax(logits / temperature, dim=-1)
    log_rest = _log_rest(log_student, top_tokens)[:, None]
    student = torch.cat([log_student.gather(1, top_tokens), log_rest], dim=1)
    teacher = torch.cat([top_probs, (1 - top_probs.sum(-1, keepdim=True)).clamp_min(0)], dim=1)
    kl = F.kl_div(student, teacher, reduction="none").sum(-1)
    mixed = alpha * cross_entropy + (1 - alpha) * temperature**2 * kl
    return torch.where(has_soft, mixed, cross_entropy)


def _log_rest(log_probs: Tensor, top_tokens: Tensor) -> Tensor:
    # A finite floor, since the gradient of a logsumexp over nothing but -inf is not a number.
    return log_probs.scatter(1, top_tokens, -1e4).logsumexp(-1)
