import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.core.settings import TEMPERATURES
from kb_distill.models.soft_targets import TOP_K, SoftTargets
from kb_distill.training.loss import ANY_OTHER, distillation_loss
from mnist_core.loss import distillation_loss as oracle

cases = given(st.integers(0, 10_000), st.sampled_from(TEMPERATURES), st.floats(0, 1))


def both_losses(seed, vocabulary, temperature, alpha):
    """Ours, through stored soft targets, and the oracle's; each with its gradient."""
    torch.manual_seed(seed)
    student = (3 * torch.randn(5, vocabulary)).requires_grad_()
    teacher, labels = 3 * torch.randn(5, vocabulary), torch.randint(vocabulary, (5,))
    stored = SoftTargets.of(labels.tolist(), teacher.log_softmax(-1)).to_bytes()
    soft = SoftTargets.from_bytes(stored)
    top = soft.top_tokens.long(), soft.probabilities(temperature)
    ours = distillation_loss(student, labels, *top, torch.ones(5).bool(), temperature, alpha).mean()
    exact = oracle(student, teacher, labels, temperature, alpha)
    return [(loss.detach(), torch.autograd.grad(loss, student)[0]) for loss in (ours, exact)]


@cases
def test_equals_the_oracle_when_one_token_is_left_over(seed, temperature, alpha):
    ours, exact = both_losses(seed, TOP_K + 1, temperature, alpha)
    torch.testing.assert_close(ours, exact, atol=1e-3, rtol=1e-3)


@cases
def test_pooling_the_leftover_mass_never_overstates_the_loss(seed, temperature, alpha):
    (ours, gradient), (exact, _) = both_losses(seed, 500, temperature, alpha)
    assert 0 < ours <= exact + 1e-4
    assert gradient.isfinite().all()


def test_a_value_worked_by_hand():
    # The student is uniform over 4 tokens; the teacher gives 1/2 to one and 1/2 to the rest.
    kl = 0.5 * math.log(0.5 / 0.25) + 0.5 * math.log(0.5 / 0.75)
    top = torch.zeros(2, 1).long(), torch.full((2, 1), 0.5)
    has_soft = torch.tensor([True, False])
    losses = distillation_loss(torch.zeros(2, 4), torch.zeros(2).long(), *top, has_soft, 2.0, 0.7)
    assert losses.tolist() == pytest.approx([0.7 * math.log(4) + 0.3 * 4 * kl, math.log(4)])


def test_any_other_token_is_right_so_long_as_it_is_not_a_top_one():
    logits = torch.tensor([[0.1, 0.2, 0.3, 0.4], [0.1, 0.7, 0.1, 0.1]]).log()
    top, labels = (torch.zeros(2, 3).long(), torch.zeros(2, 3)), torch.full((2,), ANY_OTHER)
    losses = distillation_loss(logits, labels, *top, torch.zeros(2).bool(), 2.0, 0.7)
    assert losses.tolist() == pytest.approx([-math.log(0.9)] * 2)
