import shutil
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest
import torch
from torchvision.datasets import mnist, utils

from mnist_core import DataError
from mnist_core.data import load_data

TRAIN_IMAGES = "train-images-idx3-ubyte.gz"
TEST_IMAGES = "t10k-images-idx3-ubyte"
TEST_LABELS = "t10k-labels-idx1-ubyte"


def test_gzipped_and_plain_files_are_read_and_normalised(idx_folder):
    data = load_data(idx_folder)
    assert data.train.images.shape == (40, 1, 28, 28)
    assert data.test.labels.tolist() == 2 * list(range(10))
    assert data.test.images.min().item() == pytest.approx(-0.1307 / 0.3081)
    assert data.test.images.max().item() == pytest.approx((1 - 0.1307) / 0.3081)


@pytest.mark.parametrize("name", [f"{TEST_IMAGES}.gz", "t10k-images.idx3-ubyte"])
def test_other_names_for_an_unpacked_file(idx_folder, name):
    expected = load_data(idx_folder).test.images
    (idx_folder / TEST_IMAGES).rename(idx_folder / name)
    assert torch.equal(load_data(idx_folder).test.images, expected)


def test_missing_file(idx_folder):
    (idx_folder / TEST_LABELS).unlink()
    with pytest.raises(DataError, match=f"has no {TEST_LABELS}.*leave --data out"):
        load_data(idx_folder)


@pytest.mark.parametrize("name", [TRAIN_IMAGES, TEST_IMAGES])
@pytest.mark.parametrize("kept", [0, 10, 500])
def test_cut_file(idx_folder, name, kept):
    path = idx_folder / name
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=f"{name} is cut short.*download it again"):
        load_data(idx_folder)


def test_an_error_page_saved_as_data(idx_folder):
    (idx_folder / TRAIN_IMAGES).write_text("<html>404 Not Found</html>")
    with pytest.raises(DataError, match="not an idx file"):
        load_data(idx_folder)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        (TEST_IMAGES, np.zeros((20, 32, 32)), "32x32"),
        (TEST_IMAGES, np.zeros((0, 28, 28)), "holds 0 images"),
        (TEST_LABELS, np.zeros(19), "19 labels"),
        (TEST_LABELS, np.full(20, 26), "up to 26"),
    ],
)
def test_files_of_another_data_set(idx_folder, write_idx, name, array, message):
    write_idx(idx_folder / name, array)
    with pytest.raises(DataError, match=message):
        load_data(idx_folder)


def test_download_is_cached_and_a_damaged_cache_is_named(idx_folder, tmp_path, monkeypatch):
    fetched = []

    def fetch(url, download_root, filename, md5):
        target = Path(download_root, filename).with_suffix("")
        if (idx_folder / filename).exists():
            utils.extract_archive(idx_folder / filename, download_root)
        else:
            shutil.copy(idx_folder / target.name, target)
        fetched.append(target)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(mnist, "download_and_extract_archive", fetch)
    assert len(load_data().train) == len(load_data().train) == 40
    assert len(fetched) == 4

    fetched[0].write_bytes(fetched[0].read_bytes()[:100])
    with pytest.raises(DataError, match=f"{fetched[0].name} is cut short"):
        load_data()


@pytest.mark.parametrize("failure", [URLError("no route"), ConnectionResetError("reset")])
def test_failed_download(tmp_path, monkeypatch, failure):
    def fetch(*args, **kwargs):
        raise failure

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(mnist, "download_and_extract_archive", fetch)
    with pytest.raises(DataError, match=r"(?s)Could not download.*Pass --data"):
        load_data()
