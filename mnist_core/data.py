"""A data set as normalised tensors in memory: idx files, a folder of images, or a download."""

import gzip
import math
import os
import struct
import sys
import zlib
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from http.client import HTTPException
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mnist_core import DataError
from mnist_core.image_folder import Listing, list_images, read_image

MEAN = 0.1307
STD = 0.3081
TRAIN_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")
TEST_FILES = ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
NO_LABEL = -1
VALIDATION_ONE_IN = 6
_FOLDER_REMEDY = (
    f"Pass --data a folder that holds {', '.join(TRAIN_FILES + TEST_FILES)} (gzipped or not), "
    "or a subfolder of images for each class"
)
GZIP_MAGIC = b"\x1f\x8b"
UNSIGNED_BYTE = 0x08


@dataclass(frozen=True)
class Split:
    """Normalised images, (n, 1, 28, 28), and their labels, (n,)."""

    images: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> Split:
        return Split(self.images[rows], self.labels[rows])

    @property
    def device(self) -> torch.device:
        return self.images.device

    def to(self, device: torch.device | str) -> Split:
        return Split(self.images.to(device), self.labels.to(device))

    def hold_out_rows(self) -> tuple[Tensor, Tensor]:
        """Return the rows to train on and those to validate on, the same ones at every call."""
        held = len(self) // VALIDATION_ONE_IN
        if not held:
            raise DataError(f"{len(self)} images are too few to hold some out. Add images.")
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(0))
        return order[held:], order[:held]

    def hold_out(self) -> tuple[Split, Split]:
        kept, held = self.hold_out_rows()
        return self[kept], self[held]


@dataclass(frozen=True)
class Data:
    """`files` names the training images of a folder; those of an idx file have only an order."""

    train: Split
    test: Split
    class_names: tuple[str, ...] = tuple("0123456789")
    files: tuple[str, ...] = ()

    @property
    def classes(self) -> int:
        return len(self.class_names)

    def to(self, device: torch.device | str) -> Data:
        return replace(self, train=self.train.to(device), test=self.test.to(device))

    def for_validation(self) -> Data:
        """Put a sixth of the training set in the test set's place, to choose settings on."""
        return Data(*self.train.hold_out(), self.class_names)


def load_data(folder: Path | None = None, need_labels: bool = True) -> Data:
    """Read the idx files or the images in `folder`, or download MNIST when there is no folder.

    Without `need_labels`, training images that have no labels get NO_LABEL.
    """
    folder = folder or download_mnist()
    try:
        has_idx = any(_spellings(folder, name) for name in TRAIN_FILES + TEST_FILES)
        if not has_idx and (listing := list_images(folder)):
            return _load_images(folder, listing, need_labels)
        return Data(_load_idx(folder, *TRAIN_FILES, need_labels), _load_idx(folder, *TEST_FILES))
    except OSError as error:
        raise DataError(f"Cannot read {folder}: {error}. Check its permissions.") from error


def normalise(brightness: Tensor) -> Tensor:
    """Turn pixels from 0 to 1 into the nets' inputs."""
    return (brightness - MEAN).div_(STD)


def brightness(images: Tensor) -> Tensor:
    """Turn the nets' inputs back into pixels from 0 to 1."""
    return images * STD + MEAN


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
    if found := _spellings(folder, name):
        return found[0]
    cause = f"{folder} has no {name}" if folder.is_dir() else f"{folder} is not a folder"
    raise DataError(f"{cause}. {_FOLDER_REMEDY}, or leave --data out to download them.")


def _spellings(folder: Path, name: str) -> list[Path]:
    # Some mirrors spell the names train-images.idx3-ubyte.
    paths = (folder / spelling for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")))
    return [path for path in paths if path.is_file()]


def _load_idx(folder: Path, images_name: str, labels_name: str, need_labels: bool = True) -> Split:
    images_path = find_file(folder, images_name)
    pixels = read_idx(images_path, 3)
    count, height, width = pixels.shape
    if count == 0 or (height, width) != (28, 28):
        raise DataError(
            f"{images_path} holds {count:,} images of {height}x{width}, but the nets need "
            "images of 28x28. Replace it with MNIST's file."
        )
    if not need_labels and not _spellings(folder, labels_name):
        return _to_split(pixels, np.full(count, NO_LABEL))
    labels_path = find_file(folder, labels_name)
    labels = read_idx(labels_path, 1)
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
    return _to_split(pixels, labels)


def _load_images(folder: Path, listing: Listing, need_labels: bool) -> Data:
    if need_labels and None in listing.train.values():
        raise DataError(
            f"The images in {folder / 'train'} have no labels. Sort them into a subfolder for "
            "each class, or run reference with --soft-labels."
        )
    train, test = (
        _to_split(
            np.stack([read_image(path) for path in part]),
            np.array([NO_LABEL if label is None else label for label in part.values()]),
        )
        for part in (listing.train, listing.test)
    )
    files = tuple(path.relative_to(folder).as_posix() for path in listing.train)
    return Data(train, test, listing.class_names, files)


def _to_split(pixels: np.ndarray, labels: np.ndarray) -> Split:
    images = normalise(torch.tensor(pixels, dtype=torch.float32).div_(255))
    return Split(images.unsqueeze(1), torch.tensor(labels, dtype=torch.long))


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """Return the array of unsigned bytes in an idx file, gzipped or not."""
    content = _read_bytes(path)
    header_size = 4 + 4 * dimensions
    if len(content) < header_size:
        raise _damaged(path, "is cut short within its header")
    if content[:4] != bytes([0, 0, UNSIGNED_BYTE, dimensions]):
        raise _damaged(path, f"is not an idx file of {dimensions}-dimensional bytes")
    shape = struct.unpack(f">{dimensions}I", content[4:header_size])
    expected = header_size + math.prod(shape)
    if len(content) != expected:
        fault = "is cut short" if len(content) < expected else "is too long"
        raise _damaged(path, f"{fault}: it has {len(content):,} bytes, not {expected:,}")
    return np.frombuffer(content, dtype=np.uint8, offset=header_size).reshape(shape)


def _read_bytes(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    # The name is no guide: some browsers unpack a download and leave its .gz on.
    if not content.startswith(GZIP_MAGIC):
        return content
    try:
        return gzip.decompress(content)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise _damaged(path, f"is cut short or corrupt ({error})") from error


def _damaged(path: Path, fault: str) -> DataError:
    return DataError(f"{path} {fault}. Delete it and download it again.")
