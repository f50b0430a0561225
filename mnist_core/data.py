"""MNIST as normalised tensors in memory, from a folder of idx files or from a download."""

import os
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import torch
from torch import Tensor

from mnist_core.idx import DataError, read_idx

MEAN = 0.1307
STD = 0.3081
TRAIN_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")
TEST_FILES = ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_FOLDER_REMEDY = (
    f"Pass --data a folder that holds {', '.join(TRAIN_FILES + TEST_FILES)} (gzipped or not)"
)


@dataclass(frozen=True)
class Split:
    """Normalised images, (n, 1, 28, 28), and their labels, (n,)."""

    images: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Mnist:
    train: Split
    test: Split


def load_mnist(folder: Path | None = None) -> Mnist:
    """Read the four idx files in `folder`, or download them when there is no folder."""
    folder = folder or download_mnist()
    return Mnist(train=_load_split(folder, *TRAIN_FILES), test=_load_split(folder, *TEST_FILES))


def download_mnist() -> Path:
    """Return the cache folder of the idx files, after fetching them if they are not there."""
    # torchvision is slow to import, and nothing else needs it.
    from torchvision.datasets import MNIST

    class Download(MNIST):
        def _load_data(self) -> tuple[None, None]:
            # Left to read_idx, which can name a damaged file and the remedy.
            return None, None

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mnist-core"
    try:
        with redirect_stdout(sys.stderr):
            return Path(Download(str(cache), download=True).raw_folder)
    except (RuntimeError, OSError, EOFError, HTTPException) as error:
        raise DataError(
            f"Could not download MNIST to {cache}: {str(error).strip()}\n"
            f"Check the connection and run again, or fetch the files elsewhere. {_FOLDER_REMEDY}."
        ) from error


def find_file(folder: Path, name: str) -> Path:
    """Return the path of the idx file called `name`, with or without .gz."""
    # Some mirrors spell the names train-images.idx3-ubyte.
    for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")):
        if (folder / spelling).is_file():
            return folder / spelling
    cause = f"{folder} has no {name}" if folder.is_dir() else f"{folder} is not a folder"
    raise DataError(f"{cause}. {_FOLDER_REMEDY}, or leave --data out to download them.")


def _load_split(folder: Path, images_name: str, labels_name: str) -> Split:
    images_path, labels_path = find_file(folder, images_name), find_file(folder, labels_name)
    pixels, labels = read_idx(images_path, 3), read_idx(labels_path, 1)
    count, height, width = pixels.shape
    if count == 0 or (height, width) != (28, 28):
        raise DataError(
            f"{images_path} holds {count:,} images of {height}x{width}, but the nets need "
            "images of 28x28. Replace it with MNIST's file."
        )
    if count != len(labels):
        raise DataError(
            f"{images_path} holds {count:,} images, but {labels_path} holds {len(labels):,} "
            "labels. Take both files from the same data set."
        )
    if labels.max() > 9:
        raise DataError(
            f"{labels_path} has labels up to {labels.max()}, but the nets know 0 to 9. "
            "Replace it with MNIST's file."
        )
    images = torch.tensor(pixels, dtype=torch.float32).div_(255).sub_(MEAN).div_(STD)
    return Split(images.unsqueeze(1), torch.tensor(labels, dtype=torch.long))
