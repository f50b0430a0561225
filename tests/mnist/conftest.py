import gzip
import struct

import numpy as np
import pytest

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
