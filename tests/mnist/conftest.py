import gzip
import json
import struct

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from mnist_core.cli import main
from mnist_core.data import TEST_FILES, TRAIN_FILES


@pytest.fixture
def write_idx():
    def write(path, array):
        header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
        content = header + array.astype(np.uint8).tobytes()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    return write


@pytest.fixture
def idx_folder(tmp_path, write_idx):
    """Noise with one bright row that gives the label. Only the training files are gzipped."""
    folder = tmp_path / "data"
    folder.mkdir()
    random = np.random.default_rng(0)
    for (images_name, labels_name), count, suffix in (TRAIN_FILES, 40, ".gz"), (TEST_FILES, 20, ""):
        labels = np.arange(count) % 10
        images = random.integers(0, 40, (count, 28, 28))
        images[np.arange(count), 4 + 2 * labels] = 255
        write_idx(folder / f"{images_name}{suffix}", images)
        write_idx(folder / f"{labels_name}{suffix}", labels)
    return folder


@pytest.fixture
def image_folder(tmp_path):
    """Ten colour images of each of three classes. The height of a bright band gives the class."""
    folder, random = tmp_path / "images", np.random.default_rng(0)
    for label, name in enumerate(["high $_$", "low", "middle"]):
        (folder / name).mkdir(parents=True)
        for number in range(10):
            pixels = random.integers(0, 40, (40, 56, 3), dtype=np.uint8)
            pixels[(4, 30, 17)[label] :][:6] = 255
            Image.fromarray(pixels).save(folder / name / f"{number}.{('png', 'JPG')[number % 2]}")
    return folder


@pytest.fixture
def command():
    def run(name, data, out, *options):
        arguments = [name, "--device", "cpu", "--data", data, "--out", out, *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


@pytest.fixture
def results_of(command, tmp_path):
    """Run a command that must succeed, into tmp_path/NAME, and return its results.json."""

    def run(name, data, *options):
        finished = command(name, data, tmp_path / name, *options)
        assert finished.exit_code == 0, finished.output
        return json.loads((tmp_path / name / "results.json").read_text(encoding="utf-8"))

    return run
