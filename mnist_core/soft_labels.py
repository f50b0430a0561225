"""The reference experiment with an outside model's probabilities in the teacher's place."""

import csv
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mnist_core import DataError
from mnist_core.data import NO_LABEL, Data, Split
from mnist_core.reference import ReferenceResults, compare_students
from mnist_core.report import Outcome, Results, Run
from mnist_core.training import percent_right

# Ten probabilities rounded to two decimals can miss a sum of 1 by this much.
SUM_TOLERANCE = 0.05


def run_with_soft_labels(data: Data, run: Run, soft_labels: Path) -> Results:
    logits = read_soft_labels(soft_labels, data)
    labelled = bool((data.train.labels != NO_LABEL).all())
    split = data.train if labelled else Split(data.train.images, logits.argmax(dim=1))
    test = data.test
    if run.scored_on == "validation":
        kept, held = split.hold_out_rows()
        split, test, logits = split[kept], split[held], logits[kept]
    agreement = percent_right(logits, split.labels)

    def run_seed(seed: int) -> Outcome:
        outcome = compare_students(split, logits, test, run.settings, seed)
        if not labelled:
            outcome.notes.append(
                "The training images have no labels, so each one's likeliest class stands in."
            )
        elif agreement < outcome.accuracies["student_normal"]:
            outcome.notes.append(
                f"The outside model gets {agreement:.2f}% of the training labels right, which is "
                "worse than the plain student. Check the order of the file's rows and columns."
            )
        return outcome

    return ReferenceResults(run).collect(run_seed)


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
    if data.files:
        raise _names_needed(f"{path} is an array, with no names in it", data)
    with path.open("rb") as file:
        return np.lib.format.read_array(file).astype(np.float64)


def _read_csv(path: Path, data: Data) -> np.ndarray:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = enumerate(([_tidy(cell) for cell in row] for row in csv.reader(file)), start=1)
        rows = [(line, cells) for line, cells in lines if any(cells)]
    if not rows:
        raise DataError(f"{path} is empty. Write a row of probabilities for each training image.")
    names, first = [_tidy(name) for name in data.class_names], rows[0][1]
    header, rows = (first, rows[1:]) if set(names) <= set(first) else (names, rows)
    image_column = header.index("image") if "image" in header else 0
    named = header[image_column] not in names
    if data.files and not named:
        raise _names_needed(f"{path} starts with {','.join(first)[:60]!r}", data)
    columns = [header.index(name) for name in names]
    table = np.array([_numbers(path, *row, columns, header) for row in rows])
    if not named:
        return table
    return table[_order(path, [(line, cells[image_column]) for line, cells in rows], data)]


def _order(path: Path, named: list[tuple[int, str]], data: Data) -> list[int]:
    """Find each training image's row, by its path in the folder or its position from 0."""
    row_of: dict[str, int] = {}
    for line, image in named:
        image = image.replace("\\", "/").removeprefix("./")
        if image in row_of:
            raise DataError(f"Line {line} of {path} repeats image {image}. Keep one row for it.")
        row_of[image] = len(row_of)
    images = [_tidy(str(image)) for image in data.files or range(len(data.train))]
    if missing := [image for image in images if image not in row_of]:
        raise DataError(
            f"{path} has no row for {len(missing):,} of the training images, such as {missing[0]}. "
            "Add a row for each, named in that way."
        )
    return [row_of[image] for image in images]


def _numbers(
    path: Path, line: int, cells: list[str], columns: list[int], header: list[str]
) -> list[float]:
    if len(cells) == len(header):
        with suppress(ValueError):
            return [float(cells[column]) for column in columns]
    raise DataError(
        f"Line {line} of {path} is not {len(columns)} numbers: {','.join(cells)[:60]!r}. Write "
        f"probabilities with decimal points and commas between, in the columns {','.join(header)}"
    )


def _names_needed(cause: str, data: Data) -> DataError:
    # Programs list a folder in different orders, so rows without names could be misplaced.
    return DataError(
        f"{cause}. For a folder of images, pass a comma-separated file with the header "
        f"image,{','.join(data.class_names)} and rows that start like {data.files[0]},"
    )


def _tidy(name: str) -> str:
    # macOS may spell an accent in a file's name as two characters.
    return unicodedata.normalize("NFC", name.strip())
