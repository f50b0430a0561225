"""Reads a page from its picture, with the models inside RapidOCR's wheel."""

import math
import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pypdfium2 as pdfium

from kb_distill.documents.pdf.lines import Word

INSTALL_COMMAND = 'pip install ".[ocr]"'

_PIXELS = 1800  # along the longer side
_MAX_SCALE = 300 / 72
_SURE = 0.8
_FEW_BOXES = 3
_SIZE_OF_BOX = 0.8  # a line's font size, as a share of the height of its box


class _Box(NamedTuple):
    text: str
    score: float
    corners: list[list[float]]  # clockwise from the top left, in pixels

    @property
    def width(self) -> float:
        return math.dist(*self.corners[:2])

    @property
    def height(self) -> float:
        return math.dist(*self.corners[1:3])


class Scan(NamedTuple):
    words: list[Word]  # each is a run of text, up to a whole line
    height: float
    legible: bool  # false if there is text that could not be read


def is_installed() -> bool:
    return all(find_spec(package) for package in ("rapidocr", "onnxruntime"))


def scan(page: pdfium.PdfPage) -> Scan:
    scale = min(_MAX_SCALE, _PIXELS / max(1, *page.get_size()))
    tries = {0: _boxes(page, scale, 0)}
    # Sheets go into a scanner any way up.
    sideways = sum(box.height - box.width for box in tries[0]) > 0
    for rotation in (90, 270) if sideways else (180,):
        if not any(map(_is_legible, tries.values())):
            tries[rotation] = _boxes(page, scale, rotation)
    rotation = max(tries, key=lambda turn: sum(box.width for box in _sure(tries[turn])))
    height = page.get_size()[rotation % 180 == 0]
    boxes = tries[rotation]
    # A few shapes that look like writing and are not make a picture, not a lost page.
    picture = len(boxes) <= _FEW_BOXES and not any(len(box.text) > 1 for box in _sure(boxes))
    return Scan(_words(_sure(boxes), scale, height), height, picture or _is_legible(boxes))


@cache
def _engine() -> Any:
    # ONNX Runtime reports to its maker unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import rapidocr

    # With their paths given, the models are never looked for on the network.
    models = Path(rapidocr.__file__).parent / "models"
    return rapidocr.RapidOCR(
        params={
            "Det.model_path": str(max(models.glob("*_det_*.onnx"))),
            "Rec.model_path": str(max(models.glob("*_rec_*.onnx"))),
            "Global.use_cls": False,
            "Global.text_score": 0.0,
            "Global.log_level": "critical",
        }
    )


def _boxes(page: pdfium.PdfPage, scale: float, rotation: int) -> list[_Box]:
    result = _engine()(page.render(scale=scale, rotation=rotation).to_pil())
    if not getattr(result, "txts", None):
        return []
    found = zip(result.txts, result.scores, result.boxes.tolist(), strict=True)
    return [_Box(*box) for box in found]


def _sure(boxes: list[_Box]) -> list[_Box]:
    return [box for box in boxes if box.score >= _SURE and box.height < 1.5 * box.width]


def _is_legible(boxes: list[_Box]) -> bool:
    """Squarish boxes are single characters, or shapes in a picture, and tell nothing."""
    lines = [box for box in boxes if max(box.width, box.height) > 2 * min(box.width, box.height)]
    total = sum(max(box.width, box.height) for box in lines)
    return sum(box.width for box in _sure(lines)) >= 0.9 * total


def _words(boxes: list[_Box], scale: float, page_height: float) -> list[Word]:
    # In a picture, some shape or other always looks like a letter.
    if not any(len(box.text) > 1 for box in boxes):
        return []
    wide = sorted(boxes, key=lambda box: box.width)[len(boxes) // 2 :]
    usual = median(box.height for box in wide)
    # A scan is never quite straight.
    slope = median((box.corners[1][1] - box.corners[0][1]) / box.width for box in wide)
    words = []
    for box in boxes:
        x, y = (sum(axis) / 4 for axis in zip(*box.corners, strict=True))
        x, y = x + slope * y, y - slope * x
        # Boxes vary with the letters in them, so only a clear difference is another size.
        height = usual if 0.6 < box.height / usual < 1.35 else box.height
        size = max(1, round(_SIZE_OF_BOX * height / scale))
        # A box has a margin round its letters, which would narrow the gap between columns.
        half = max(box.width / 4, box.width / 2 - 0.15 * height)
        left, right = (x - half) / scale, (x + half) / scale
        words.append(Word(box.text, left, right, page_height - y / scale - 0.3 * size, size))
    return words
