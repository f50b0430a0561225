import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from mnist_core.loss import distillation_loss

# At T = 2 the student is (3/4, 1/4) and the teacher (1/2, 1/2); at T = 1 the student is (0.9, 0.1).
STUDENT = torch.tensor([[math.log(9), 0.0]])
TEACHER = torch.tensor([[0.0, 0.0]])
LABEL = torch.tensor([0])
CE = 0.105361  # -ln 0.9
KL = 0.143841  # 1/2 ln(2/3) + 1/2 ln 2
REVERSE_KL = 0.130812  # 3/4 ln(3/2) + 1/4 ln(1/2)

seeds = st.integers(0, 2**32)
temperatures = st.floats(0.5, 20)
quick = settings(max_examples=25, deadline=None)


def random_batch(seed):
    generator = torch.Generator().manual_seed(seed)
    student, teacher = 5 * torch.randn(2, 6, 10, generator=generator, dtype=torch.float64)
    return student, teacher, torch.randint(10, (6,), generator=generator)


@pytest.mark.parametrize(
    ("alpha", "expected"), [(1, CE), (0, 4 * KL), (0.7, 0.7 * CE + 0.3 * 4 * KL)]
)
def test_values_worked_out_from_the_formula(alpha, expected):
    loss = distillation_loss(STUDENT, TEACHER, LABEL, 2, alpha)
    assert loss.item() == pytest.approx(expected, abs=1e-5)


def test_swapped_arguments_give_the_reverse_kl():
    loss = distillation_loss(TEACHER, STUDENT, LABEL, 2, 0)
    assert loss.item() == pytest.approx(4 * REVERSE_KL, abs=1e-5)


@quick
@given(seeds, temperatures)
def test_alpha_one_is_cross_entropy(seed, temperature):
    student, teacher, labels = random_batch(seed)
    loss = distillation_loss(student, teacher, labels, temperature, 1)
    torch.testing.assert_close(loss, F.cross_entropy(student, labels))


@quick
@given(seeds, temperatures)
def test_equal_logits_give_zero_kl(seed, temperature):
    student, _, labels = random_batch(seed)
    loss = distillation_loss(student, student, labels, temperature, 0)
    assert loss.item() == pytest.approx(0, abs=1e-9)


@quick
@given(seeds, temperatures)
def test_a_batch_is_the_mean_of_its_rows(seed, temperature):
    batch = random_batch(seed)
    rows = [distillation_loss(*(part[[i]] for part in batch), temperature, 0.7) for i in range(6)]
    torch.testing.assert_close(distillation_loss(*batch, temperature, 0.7), sum(rows) / 6)


@quick
@given(seeds, temperatures)
def test_gradient_is_t_times_the_gap_in_probabilities_and_spares_the_teacher(seed, temperature):
    student, teacher, labels = random_batch(seed)
    student, teacher = student.clone().requires_grad_(), teacher.clone().requires_grad_()
    distillation_loss(student, teacher, labels, temperature, 0).backward()
    gap = (student / temperature).softmax(1) - (teacher / temperature).softmax(1)
    torch.testing.assert_close(student.grad, temperature * gap / len(labels))
    assert teacher.grad is None


def test_a_certain_teacher_gives_a_finite_loss():
    loss = distillation_loss(STUDENT, torch.tensor([[0.0, -math.inf]]), LABEL, 1, 0)
    assert loss.item() == pytest.approx(CE, abs=1e-5)


@pytest.mark.parametrize(("temperature", "alpha"), [(0, 0.5), (math.nan, 0.5), (4, -1), (4, 1.1)])
def test_settings_out_of_range_are_refused(temperature, alpha):
    with pytest.raises(ValueError, match="must be"):
        distillation_loss(STUDENT, TEACHER, LABEL, temperature, alpha)
