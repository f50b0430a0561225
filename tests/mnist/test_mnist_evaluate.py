import pytest
import torch

from mnist_core import DataError
from mnist_core.checkpoint import load_net, serialise
from mnist_core.measures import calibration, confusion_matrix, worst_errors
from mnist_core.nets import DenseNet, ExitNet, FeatureNet, StudentNet

LOGITS = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7], [0.3, 0.7]]).log()
LABELS = torch.tensor([0, 1, 0, 1, 1])


def test_measures_worked_out_by_hand():
    assert confusion_matrix(LOGITS, LABELS).tolist() == [[1, 1], [1, 2]]
    assert worst_errors(LOGITS, LABELS, count=4).tolist() == [1, 2]
    # Two images at 90% with half right, and three at 70% with two thirds right.
    expected = (2 * 40 + 3 * (70 - 200 / 3)) / 5
    assert calibration(LOGITS, LABELS).expected_error == pytest.approx(expected, abs=1e-3)


def test_evaluate_agrees_with_the_experiment(results_of, command, idx_folder, tmp_path):
    trained = results_of("reference", idx_folder, "--seeds", 1, "--epochs", 1)
    checkpoint = tmp_path / "reference" / "student_distill.pt"
    results = results_of("evaluate", idx_folder, checkpoint)
    assert [results["accuracy"]] == trained["student_distill"]
    assert sum(results["by_class"].values()) / 10 == results["accuracy"]
    assert [curve["0"] for curve in results["robustness"].values()] == 3 * [results["accuracy"]]
    assert results["soft_labels_from"] == "teacher.pt"
    assert len(results["worst_errors"]) == min(6, round(20 - results["accuracy"] / 5))
    assert results["cost"]["weight_bytes"] == 4 * 201_578
    # The pool reads 16x28x28 floats and writes a quarter as many.
    assert results["cost"]["activation_bytes"] == 4 * 16 * 28 * 28 * 1.25
    assert len(list(tmp_path.glob("evaluate/*.png"))) == 4
    assert "another --out" in command("evaluate", idx_folder, checkpoint.parent, checkpoint).stderr


def test_a_faultless_net_on_named_classes(results_of, image_folder, tmp_path):
    results_of("reference", image_folder, "--seeds", 1)
    (tmp_path / "reference" / "teacher.pt").unlink()
    results = results_of("evaluate", image_folder, tmp_path / "reference" / "student_normal.pt")
    assert results["by_class"] == {"high $_$": 100, "low": 100, "middle": 100}
    assert results["worst_errors"] == []
    assert results["soft_labels_from"] == "student_normal.pt"


@pytest.mark.parametrize("net_class", [DenseNet, ExitNet, FeatureNet])
def test_every_experiments_net_loads_again(tmp_path, net_class):
    net, images = net_class(4).eval(), torch.randn(2, 1, 28, 28)
    (tmp_path / "net.pt").write_bytes(serialise(net))
    torch.testing.assert_close(load_net(tmp_path / "net.pt", 4)(images), net(images))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "is not a file. Pass a .pt"),
        (lambda path: path.write_bytes(serialise(StudentNet())[:999]), "cut short"),
        (lambda path: torch.save(StudentNet(), path), "not a state dict"),
        (lambda path: torch.save({"epoch": 3}, path), "not a state dict"),
        (lambda path: torch.save({}, path), "does not have"),
        (lambda path: path.write_bytes(serialise(torch.nn.Linear(3, 10))), "does not have"),
        (lambda path: path.write_bytes(serialise(StudentNet(3))), "knows 3 classes.*Pass --data"),
        (lambda path: torch.save({"weight": torch.tensor(torch.nan)}, path), "not finite"),
    ],
)
def test_a_wrong_checkpoint_gives_the_remedy(tmp_path, write, message):
    write(tmp_path / "net.pt")
    with pytest.raises(DataError, match=message):
        load_net(tmp_path / "net.pt", 10)
