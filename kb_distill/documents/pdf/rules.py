"""Finds the straight lines drawn on a page: borders of tables, strikes, bars of fractions."""

import ctypes
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

TOLERANCE = 2.5  # points
# A page with more is a drawing.
_MAX_SEGMENTS = 20_000
_MAX_DEPTH = 4

Point = tuple[float, float]


class Rule(NamedTuple):
    """A line at height `at` from left to right, or at `at` across the page from foot to head."""

    at: float
    start: float
    end: float

    def covers(self, place: float) -> bool:
        return self.start - TOLERANCE <= place <= self.end + TOLERANCE


def page_strokes(page: pdfium.PdfPage) -> tuple[list[Rule], list[Rule]]:
    """The horizontal and the vertical lines in order, with the page upright."""
    upright = pdfium.PdfMatrix().rotate(page.get_rotation())
    objects = (raw.FPDFPage_GetObject(page, i) for i in range(raw.FPDFPage_CountObjects(page)))
    horizontal, vertical = [], []
    for (x0, y0), (x1, y1) in islice(_segments(objects, upright, 0), _MAX_SEGMENTS):
        if abs(y1 - y0) < 0.5 < abs(x1 - x0):
            horizontal.append(Rule(y0, min(x0, x1), max(x0, x1)))
        elif abs(x1 - x0) < 0.5 < abs(y1 - y0):
            vertical.append(Rule(x0, min(y0, y1), max(y0, y1)))
    return sorted(horizontal), sorted(vertical)


def rules_between(rules: list[Rule], low: float, high: float) -> list[Rule]:
    return rules[bisect_left(rules, (low,)) : bisect_left(rules, (high,))]


def _segments(
    objects: Iterator[raw.FPDF_PAGEOBJECT], outer: pdfium.PdfMatrix, depth: int
) -> Iterator[tuple[Point, Point]]:
    for item in objects:
        kind = raw.FPDFPageObj_GetType(item)
        if kind not in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_FORM):
            continue
        own = raw.FS_MATRIX(1, 0, 0, 1, 0, 0)
        raw.FPDFPageObj_GetMatrix(item, own)
        matrix = pdfium.PdfMatrix.from_raw(own).multiply(outer)
        if kind == raw.FPDF_PAGEOBJ_PATH:
            yield from _path_segments(item, matrix)
        elif depth < _MAX_DEPTH:
            count = raw.FPDFFormObj_CountObjects(item)
            inside = (raw.FPDFFormObj_GetObject(item, i) for i in range(count))
            yield from _segments(inside, matrix, depth + 1)


def _path_segments(
    path: raw.FPDF_PAGEOBJECT, matrix: pdfium.PdfMatrix
) -> Iterator[tuple[Point, Point]]:
    fill, stroked = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, fill, stroked)
    x, y = ctypes.c_float(), ctypes.c_float()
    shapes: list[list[Point]] = []
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_BEZIERTO:
            return
        if kind == raw.FPDF_SEGMENT_MOVETO or not shapes:
            shapes.append([])
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        shapes[-1].append(matrix.on_point(x.value, y.value))
    for shape in shapes:
        # Word and browsers draw a border as a thin filled box. A wide one is only shading.
        thin = any(max(axis) - min(axis) < TOLERANCE for axis in zip(*shape, strict=True))
        if stroked.value or thin:
            yield from pairwise(shape)


def joined_rules(pieces: list[Rule]) -> list[Rule]:
    """A border is often drawn a cell at a time."""
    levels: list[list[Rule]] = []
    for piece in sorted(pieces):
        if levels and piece.at - levels[-1][0].at <= TOLERANCE:
            levels[-1].append(piece)
        else:
            levels.append([piece])
    rules = []
    for level in levels:
        at = level[0].at
        joined: list[Rule] = []
        for piece in sorted(level, key=lambda piece: piece.start):
            if joined and joined[-1].covers(piece.start):
                joined[-1] = Rule(at, joined[-1].start, max(joined[-1].end, piece.end))
            else:
                joined.append(piece._replace(at=at))
        rules += [rule for rule in joined if rule.end - rule.start > 2 * TOLERANCE]
    return rules
