import copy

import pytest
import torch
import torch.nn.functional as F

from mnist_core import reference
from mnist_core.data import Split, load_data
from mnist_core.loss import distillation_loss
from mnist_core.nets import StudentNet, TeacherNet
from mnist_core.reference import compare_students, train_teacher
from mnist_core.settings import Settings
from mnist_core.training import accuracy, distillation_objective, label_objective, predict, train


def by_the_recipe(net, x):
    """The net's weights applied in the recipe's own order and the default memory layout."""
    *convolutions, hidden, output = [layer for layer in net if hasattr(layer, "weight")]
    for layer in convolutions:
        x = F.max_pool2d(F.relu(F.conv2d(x, layer.weight.contiguous(), layer.bias, padding=1)), 2)
    return output(F.relu(hidden(x.flatten(1))))


def train_nets(data, settings, seed):
    teacher = train_teacher(data.train, data.classes, settings, seed)
    logits = predict(teacher, data.train.images)
    return {
        "teacher": teacher,
        **compare_students(data.train, logits, data.test, settings, seed).nets,
    }


def same_weights(first, second):
    return all(map(torch.equal, first.parameters(), second.parameters(), strict=True))


@pytest.mark.parametrize(("net_class", "size"), [(TeacherNet, 421_642), (StudentNet, 201_578)])
def test_reordered_layers_give_the_recipes_logits_and_gradients(net_class, size):
    torch.manual_seed(0)
    net, images = net_class().double().eval(), torch.randn(4, 1, 28, 28, dtype=torch.float64)
    weights = list(net.parameters())
    ours, plain = net(images), by_the_recipe(net, images)
    assert sum(map(torch.numel, weights)) == size
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        torch.autograd.grad(ours.square().sum(), weights),
        torch.autograd.grad(plain.square().sum(), weights),
    )


def test_the_loop_takes_plain_adams_steps():
    torch.manual_seed(0)
    count = 20
    split = Split(torch.randn(count, 1, 28, 28, dtype=torch.float64), torch.randint(10, (count,)))
    ours = StudentNet().double()
    plain = copy.deepcopy(ours)
    train(ours, label_objective(split), split, Settings(epochs=2), seed=0, name="student")
    optimizer = torch.optim.Adam(plain.parameters(), lr=1e-3)
    for _ in range(2):
        optimizer.zero_grad()
        F.cross_entropy(plain(split.images), split.labels).backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_stored_logits_match_a_teacher_run_at_the_step_without_dropout(idx_folder):
    split, batch = load_data(idx_folder).train, torch.tensor([31, 2, 17])
    teacher, student = TeacherNet().train(), StudentNet()
    loss = distillation_objective(split, predict(teacher, split.images), Settings())(student, batch)
    images = split.images[batch]
    expected = distillation_loss(
        student(images), teacher.eval()(images), split.labels[batch], 4, 0.7
    )
    torch.testing.assert_close(loss, expected)


@pytest.mark.parametrize(("alpha", "same"), [(1, True), (0.7, False)])
def test_the_students_differ_only_in_their_loss(idx_folder, alpha, same):
    settings = Settings(alpha=alpha, epochs=2, batch_size=16)
    nets = train_nets(load_data(idx_folder), settings, seed=0)
    assert same_weights(nets["student_normal"], nets["student_distill"]) == same


def test_the_seed_decides_the_weights(idx_folder):
    data, settings = load_data(idx_folder), Settings(epochs=1, batch_size=16)
    first, again, other = (train_nets(data, settings, seed) for seed in (0, 0, 1))
    for name, net in first.items():
        assert same_weights(net, again[name])
        assert not same_weights(net, other[name])


def test_scoring_the_last_epochs_leaves_the_training_as_it_was(idx_folder):
    data = load_data(idx_folder)

    def trained(epochs, test=None):
        torch.manual_seed(0)
        # The teacher, because its dropout would show a net left in eval mode.
        net, settings = TeacherNet(), Settings(epochs=epochs, batch_size=16, learning_rate=2e-4)
        return net, train(net, label_objective(data.train), data.train, settings, 0, "net", test)

    watched, scores = trained(4, data.test)
    stopped = [trained(epochs)[0] for epochs in (2, 3, 4)]
    assert scores == [accuracy(net, data.test) for net in stopped]
    assert len(set(scores)) > 1
    assert same_weights(watched, stopped[-1])


def test_the_steadier_figure_is_the_mean_of_runs_that_stop_at_the_last_epochs(idx_folder):
    data = load_data(idx_folder)
    logits = 5.0 * F.one_hot((data.train.labels + 1) % 10)
    runs = [
        compare_students(data.train, logits, data.test, Settings(epochs=epochs), 0).accuracies
        for epochs in (1, 2, 3)
    ]
    for loss in "normal", "distill":
        finals = [run[f"student_{loss}"] for run in runs]
        assert runs[-1][f"last_epochs_{loss}"] == pytest.approx(sum(finals) / 3)
        assert runs[-1][f"last_epochs_{loss}"] != finals[-1]


def test_few_images_are_drawn_from_every_class_with_their_own_soft_targets(idx_folder, monkeypatch):
    monkeypatch.setattr(reference, "FEW_IMAGES", 30)
    data = load_data(idx_folder)
    # In order of class, as a folder of images is. Only the teacher knows the right answers.
    split = data.train[data.train.labels.argsort()]
    logits, mislabelled = (
        9.0 * F.one_hot(split.labels),
        Split(split.images, (split.labels + 1) % 10),
    )
    scores = compare_students(
        mislabelled, logits, data.test, Settings(alpha=0, epochs=20), 0
    ).accuracies
    assert (scores["few_images_normal"], scores["few_images_distill"]) == (0, 100)


def test_annealing_climbs_to_the_learning_rate_and_falls_to_nothing():
    # With a constant gradient, each of Adam's steps is as long as its learning rate.
    net, seen = torch.nn.Linear(1, 1).double(), []

    def objective(net, batch):
        seen.append(net.bias.item())
        return net.bias.sum()

    settings = Settings(epochs=100, learning_rate=1, anneal=True)
    train(net, objective, Split(torch.zeros(1), torch.zeros(1)), settings, 0, "net")
    rates = -torch.tensor(seen).diff()
    assert rates.argmax() == 10
    assert rates.max() == pytest.approx(1, abs=0.01)
    assert max(rates[0], rates[-1]) < 0.06
