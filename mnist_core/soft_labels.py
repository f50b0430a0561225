"""Read the probabilities that an outside model gave the training images."""

import csv
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mnist_core.data import Data
from mnist_core.errors import DataError

# Ten probabilities rounded to two decimals can miss a sum of 1 by this much.
SUM_TOLERANCE = 0.05


def read_soft_labels(path: Path, data: Data) -> Tensor:
    """Return log-probabilities, (training images, classes), from a .npy or a CSV file."""
    try:
        table = _read_npy(path, data) if path.suffix.lower() == ".npy" else _read_csv(path, data)
    except (OSError, ValueError, EOFError, csv.Error) as error:
        raise DataError(
            f"Cannot read {path}: {error}. Pass --soft-labels a .npy array or a UTF-8 CSV file."
        ) from error
    if table.shape != (len(data.train), data.classes):
        raise DataError(
            f"{path} holds a table of shape {table.shape}. Give it a row for each of the "
            f"{len(data.train):,} training images and a column for each of {data.classes} classes."
        )
    valid = (table >= 0).all(axis=1) & (abs(table.sum(axis=1) - 1) <= SUM_TOLERANCE)
    if not valid.all():
        row = int(valid.argmin())
        raise DataError(
            f"The values for image {data.files[row] if data.files else row} in {path} are not "
            f"probabilities: the least is {table[row].min():g} and the sum {table[row].sum():g}. "
            "If they are logits, apply a softmax; if percentages, divide by 100."
        )
    # Log-probabilities are logits but for a constant, which the softmax drops.
    return torch.from_numpy(table).log().float().to(data.train.device)


def _read_npy(path: Path, data: Data) -> np.ndarray:
    _refuse_for_a_folder(path, data)
    with path.open("rb") as file:
        return np.lib.format.read_array(file).astype(np.float64)


def _read_csv(path: Path, data: Data) -> np.ndarray:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = enumerate(([cell.strip() for cell in row] for row in csv.reader(file)), start=1)
        rows = [(line, cells) for line, cells in lines if any(cells)]
    header = rows[0][1] if rows else []
    names = sorted(data.class_names)
    if sorted(header[1:]) == names:
        return _by_image(path, rows, data)
    _refuse_for_a_folder(path, data)
    order = list(range(data.classes))
    if sorted(header) == names:
        rows, order = rows[1:], [header.index(name) for name in data.class_names]
    table = [_numbers(path, line, cells, data) for line, cells in rows]
    return np.array(table).reshape(-1, data.classes)[:, order]


def _by_image(path: Path, rows: list[tuple[int, list[str]]], data: Data) -> np.ndarray:
    """Order the rows by their first cell: a path within the folder, or a position from 0."""
    (_, (_, *header)), *rows = rows
    by_image = {}
    for line, (image, *cells) in rows:
        image = image.replace("\\", "/").removeprefix("./")
        if image in by_image:
            raise DataError(f"Line {line} of {path} repeats image {image}. Keep one row for it.")
        by_image[image] = _numbers(path, line, cells, data)
    images = data.files or [str(position) for position in range(len(data.train))]
    if missing := [image for image in images if image not in by_image]:
        raise DataError(
            f"{path} has no row for {len(missing):,} of the training images, such as {missing[0]}. "
            "Start a row with that for each of them."
        )
    order = [header.index(name) for name in data.class_names]
    return np.array([by_image[image] for image in images])[:, order]


def _numbers(path: Path, line: int, cells: list[str], data: Data) -> list[float]:
    try:
        numbers = [float(cell) for cell in cells]
    except ValueError:
        numbers = []
    if len(numbers) != data.classes:
        raise DataError(
            f"Line {line} of {path} is not {data.classes} numbers: {','.join(cells)[:60]!r}. "
            "Write one probability for each class, with decimal points and commas between. "
            f"A header must read {_header(data)}"
        )
    return numbers


def _refuse_for_a_folder(path: Path, data: Data) -> None:
    # Programs list a folder in different orders, so rows without names could be misplaced.
    if data.files:
        raise DataError(
            f"{path} does not name its images and classes. For a folder of images, pass a CSV "
            f"file with the header {_header(data)} and rows that start like {data.files[0]},"
        )


def _header(data: Data) -> str:
    return ",".join(["image", *data.class_names])
