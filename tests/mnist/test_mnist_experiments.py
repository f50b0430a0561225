import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from mnist_core.augment import Views, jitter, make_warps, shift, warp
from mnist_core.checkpoint import load_net
from mnist_core.data import Split, load_data
from mnist_core.experiments import dataset, hinton, mutual, self_distillation, sweep
from mnist_core.experiments.compress import prune
from mnist_core.nets import ExitNet, StudentNet, quantise
from mnist_core.settings import Settings
from mnist_core.training import accuracy, predict


def weights(path):
    return torch.cat([value.flatten() for value in torch.load(path).values()])


@pytest.mark.parametrize(
    ("name", "method", "control"),
    [
        ("ensemble", "student_ensemble", "student_normal"),
        ("mutual", "large_mutual", "large_alone"),
        ("self", "taught", "untaught"),
        ("compress", "distill_pruned", "normal_pruned"),
    ],
)
def test_a_method_differs_from_its_control_only_by_the_soft_targets(
    results_of, image_folder, tmp_path, name, method, control
):
    for alpha, same in (1, True), (0.5, False):
        results_of(name, image_folder, "--seeds", 1, "--epochs", 2, "--alpha", alpha)
        ours, theirs = (weights(tmp_path / name / f"{net}.pt") for net in (method, control))
        assert torch.equal(ours, theirs) == same


def test_sweep_reports_the_best_validated_cell(results_of, image_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "SIZES", (6, 500))
    results = results_of("sweep", image_folder, "--seeds", 1, "--epochs", 1)
    (grid,), (best,) = results["grid"], results["best_cell"]
    top = max(grid, key=lambda cell: cell["gain"])
    assert len(grid) == 25
    assert (best["temperature"], best["alpha"]) == (top["temperature"], top["alpha"])
    assert list(results["gains"]) == ["distill_6", "distill_20", "best_20"]
    assert {path.stem for path in tmp_path.glob("sweep/*.png")} == {"heat_map", "gain_by_size"}


def test_compress_saves_what_it_reports(results_of, idx_folder, tmp_path):
    results = results_of("compress", idx_folder, "--epochs", 6)
    (costs,), test = results["cost"], load_data(idx_folder).test
    assert len(costs) == 9
    for name, cost in costs.items():
        path = tmp_path / "compress" / f"{name}.pt"
        assert path.stat().st_size == cost["disk_bytes"]
        assert accuracy(load_net(path, 10), test) == results[name][0]
    assert costs["teacher"]["disk_bytes"] > 10 * costs["distill_pruned_int8"]["disk_bytes"]


def test_pruning_constant_channels_changes_nothing():
    torch.manual_seed(0)
    student, images = StudentNet(), torch.randn(8, 1, 28, 28)
    student[0].weight.data[::2], student[0].bias.data[::2] = 0, 5
    pruned = prune(student, images, channels=8)
    assert pruned[0].out_channels == 8
    torch.testing.assert_close(pruned(images), student(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize("count", [1, 33])
def test_int8_stays_near_the_float_net(count):
    torch.manual_seed(0)
    student, images = StudentNet(), torch.randn(count, 1, 28, 28)
    small, exact = quantise(student), predict(student, images)
    assert small[4].weight.dtype == torch.int8
    assert (predict(small, images) - exact).norm() < 0.03 * exact.norm()


def test_hinton_hides_the_three_and_then_moves_only_its_bias(
    results_of, idx_folder, tmp_path, monkeypatch
):
    seen, train = {}, hinton.train

    def watched(net, objective, split, settings, seed, name):
        seen[name] = set(split.labels.tolist())
        train(net, objective, split, settings, seed, name)

    monkeypatch.setattr(hinton, "train", watched)
    results = results_of("hinton", idx_folder, "--epochs", 4)
    assert seen["student_distill"] - seen["unseen"] == {3}
    change = weights(tmp_path / "hinton/unseen_biased.pt") - weights(tmp_path / "hinton/unseen.pt")
    assert change[-7] == pytest.approx(results["bias"][0])
    assert change.abs().sum() == change[-7]
    assert results["errors"][0]["teacher"]["all"] == round(20 * (1 - results["teacher"][0] / 100))


def test_the_bias_is_the_least_that_gets_most_right():
    logits = torch.tensor([[2.1, 0, 0, 0], [5.0, 0, 0, 0]])
    assert hinton.choose_bias(logits, torch.tensor([3, 0])) == 2.25


def test_hinton_needs_a_fourth_class(command, image_folder, tmp_path):
    assert "four or more classes" in command("hinton", image_folder, tmp_path).stderr


def test_dataset_saves_learned_sets_and_skips_sizes_it_cannot_fill(
    results_of, image_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(dataset, "SIZES", (2, 50))
    monkeypatch.setattr(dataset, "STEPS_PER_EPOCH", 5)
    results = results_of("dataset", image_folder, "--epochs", 3)
    assert results["synthesised_2"] == [100]
    assert results["notes"] == ["50 images a class is left out: a class has only 8."]
    saved = np.load(tmp_path / "dataset" / "synthesised_2.npz")
    real = load_data(image_folder).train.images.numpy()
    assert saved["images"].shape == (6, 1, 28, 28)
    assert not any(np.array_equal(saved["images"][0], image) for image in real)
    assert len(np.unique(saved["targets"])) > 2


def test_ridge_regression_agrees_with_scikit_learn():
    torch.manual_seed(0)
    known, targets, asked = torch.randn(6, 20), torch.randn(6, 3), torch.randn(4, 20)
    ridge = dataset.RIDGE * (known - known.mean(dim=0)).square().sum(dim=1).mean().item()
    expected = Ridge(ridge).fit(known.numpy(), targets.numpy()).predict(asked.numpy())
    assert np.allclose(dataset.ridge_predictions(known, targets, asked), expected, atol=1e-3)


def test_the_typical_images_are_the_middles_of_their_clusters():
    images = torch.tensor([0.0, 1, 2, 50, 51, 52]).view(6, 1, 1, 1)
    assert sorted(dataset.pick_typical(images, 2, seed=0).tolist()) == [1, 4]


def test_a_student_gets_the_soft_targets_of_the_very_view_it_sees(idx_folder):
    net, views = StudentNet(), Views(load_data(idx_folder).train, epochs=3, seed=0)
    logits, batch = views.logits(net), torch.arange(20)
    own, shuffled = (
        views.distillation_objective(each, Settings(alpha=0))(net, batch).item()
        for each in (logits, logits.roll(1, dims=0))
    )
    assert abs(own) < 1e-5 < 1e-4 < shuffled


def test_no_gradient_reaches_a_teacher_through_its_soft_targets(idx_folder):
    split, batch, net = load_data(idx_folder).train, torch.arange(4), ExitNet()
    deepest = net.heads[2][-1].weight
    losses = (
        self_distillation.exits_objective(split, Settings(alpha=alpha))(net, batch)
        for alpha in (0, 1)
    )
    torch.testing.assert_close(*(torch.autograd.grad(loss, deepest) for loss in losses))


def test_mutual_teaching_goes_both_ways():
    pair = torch.nn.ModuleDict({name: torch.nn.Linear(2, 3) for name in "ab"})
    split = Split(torch.ones(1, 2), torch.tensor([0]))
    mutual.mutual_objective(split, Settings(alpha=0, temperature=1))(pair, [0]).backward()
    gap = pair["a"](split.images[0]).softmax(0) - pair["b"](split.images[0]).softmax(0)
    torch.testing.assert_close((pair["a"].bias.grad, pair["b"].bias.grad), (gap, -gap))


def test_warps_and_shifts_move_the_pixels_as_named():
    torch.manual_seed(0)
    image, (zero, one, two) = torch.rand(1, 1, 28, 28), torch.arange(3).view(3, 1)
    moved = shift(image, right=two, down=one)
    assert torch.equal(moved[..., 1:, 2:], image[..., :-1, :-2])
    assert torch.allclose(warp(image, make_warps(0.0 * one, one, two, one)), moved, atol=1e-4)
    turned = warp(image, make_warps(90.0 * one, one, zero, zero))
    assert torch.allclose(turned, image.rot90(1, (2, 3)), atol=1e-4)


def test_jitter_reaches_every_shift_up_to_its_limit():
    torch.manual_seed(0)
    dots = torch.zeros(300, 1, 28, 28)
    dots[..., 14, 14] = 1
    assert torch.equal(jitter(dots, 2).sum(dim=(0, 1)).nonzero().unique(), torch.arange(12, 17))
