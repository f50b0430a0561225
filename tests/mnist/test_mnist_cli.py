import json
import subprocess
import sys
from functools import partial

import pytest
import torch

from mnist_core.data import load_data
from mnist_core.nets import StudentNet, TeacherNet
from mnist_core.training import accuracy

NETS = {"teacher": TeacherNet, "student_normal": StudentNet, "student_distill": StudentNet}


@pytest.fixture
def reference(command):
    return partial(command, "reference")


def test_reference_learns_and_saves_what_it_reports(reference, idx_folder, tmp_path):
    out = tmp_path / "new" / "out"
    run = reference(idx_folder, out, "--seeds", "2")
    assert run.exit_code == 0, run.output
    assert "95% interval" in run.stdout
    assert (out / "accuracy.png").read_bytes().startswith(b"\x89PNG")

    results = json.loads((out / "results.json").read_text(encoding="utf-8"))
    assert results["settings"] == {
        "seeds": 2,
        "temperature": 4,
        "alpha": 0.7,
        "epochs": 8,
        "batch_size": 256,
        "learning_rate": 1e-3,
        "anneal": False,
        "weight_decay": 0,
    }
    gaps = [
        a - b for a, b in zip(results["student_distill"], results["student_normal"], strict=True)
    ]
    assert results["gain"]["per_seed"] == gaps
    for name, net_class in NETS.items():
        assert name in run.stdout
        assert len(results[name]) == 2
        assert min(results[name]) > 50
        net = net_class()
        net.load_state_dict(torch.load(out / f"{name}.pt"))
        assert accuracy(net, load_data(idx_folder).test) == results[name][0]


@pytest.mark.parametrize(("few", "shown"), [(39, True), (40, False)])
def test_few_images_are_shown_only_if_they_are_fewer(
    reference, idx_folder, tmp_path, monkeypatch, few, shown
):
    monkeypatch.setattr("mnist_core.reference.FEW_IMAGES", few)
    run = reference(idx_folder, tmp_path, "--seeds", 1, "--epochs", 2)
    gains = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))["gains"]
    assert f"last 2 epoch(s): {gains['last_epochs_distill']['mean']:+.2f}" in run.stdout
    assert (f"only {few} images" in run.stdout) == ("few_images_distill" in gains) == shown
    assert {path.stem for path in tmp_path.glob("*.pt")} == set(NETS)


def test_missing_data_gives_the_remedy(reference, tmp_path):
    run = reference(tmp_path / "nowhere", tmp_path / "out")
    assert run.exit_code == 1
    assert "is not a folder. Pass --data" in run.stderr
    assert not (tmp_path / "out").exists()


def test_an_unwritable_out_gives_the_remedy(reference, idx_folder, tmp_path):
    (tmp_path / "file").touch()
    run = reference(idx_folder, tmp_path / "file")
    assert run.exit_code == 1
    assert "Pass --out" in run.stderr


def test_a_loss_that_overflows_gives_the_remedy(reference, idx_folder, tmp_path):
    run = reference(idx_folder, tmp_path, "--temperature", "1e-45", "--epochs", "1")
    assert run.exit_code == 1
    assert "Try a --temperature" in run.stderr


@pytest.mark.parametrize(
    "option", ["--seeds=0", "--epochs=0", "--alpha=2", "--alpha=nan", "--temperature=0"]
)
def test_options_out_of_range(reference, idx_folder, tmp_path, option):
    run = reference(idx_folder, tmp_path, option)
    assert run.exit_code == 2
    assert option.split("=")[0] in run.stderr


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "mnist_core", "reference", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "--temperature" in run.stdout
    assert "click" in imported
    assert not imported & {"torch", "kb_distill"}


def test_validating_leaves_the_test_set_unscored(results_of, idx_folder, write_idx):
    options = "--validate", "--seeds", 1, "--epochs", 3
    before = results_of("reference", idx_folder, *options)
    write_idx(idx_folder / "t10k-labels-idx1-ubyte", torch.zeros(20).numpy())
    after = results_of("reference", idx_folder, *options)
    assert before["scored_on"] == "validation"
    assert [before[name] for name in NETS] == [after[name] for name in NETS]


def test_cuda_is_used_or_refused_with_the_remedy(reference, idx_folder, tmp_path):
    run = reference(idx_folder, tmp_path, "--device", "cuda", "--seeds", 1)
    if torch.cuda.is_available():
        results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
        assert results["device"] == torch.cuda.get_device_name()
        assert all(value.is_cpu for value in torch.load(tmp_path / "teacher.pt").values())
    else:
        assert "Pass --device cpu" in run.stderr
