"""Tells the user which pages of a PDF were lost, and how to get them back."""

from collections.abc import Mapping
from enum import Enum
from itertools import groupby
from pathlib import Path

from kb_distill.documents.pdf.ocr import INSTALL_COMMAND


class Loss(Enum):
    DAMAGED = "{path} is damaged on {pages}, so text may be missing. Download or export it again."
    NEEDS_OCR = (
        "{path} has no usable text on {pages}, which may be scanned. To read scans, run "
        f"{INSTALL_COMMAND} in a clone of kb-distill, and ingest the file again."
    )
    ILLEGIBLE = (
        "{path} has text on {pages} that OCR could not read. Scan it more sharply, or add a text "
        "layer with an OCR program for its language."
    )
    ICONS = (
        "{path} has pictures, such as ticks, in the cells of a table on {pages}, which were read "
        "as empty. Give the document in another format, or write the cells out."
    )
    GARBLED = (
        "{path} has fonts on {pages} that do not say which letters they print, in a script that "
        "the OCR extra cannot read. Export it again, or use an OCR program for its language."
    )


def loss_warnings(path: Path, losses: Mapping[int, Loss]) -> list[str]:
    return [
        loss.value.format(path=path, pages=_ranges(numbers))
        for loss in Loss
        if (numbers := sorted(number for number in losses if losses[number] is loss))
    ]


def _ranges(numbers: list[int]) -> str:
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda entry: entry[1] - entry[0])
    ]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"pages {listed}" if len(numbers) > 1 else f"page {listed}"
