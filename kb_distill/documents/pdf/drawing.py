"""Looks at how a page is drawn, for text that no reader sees and for watermarks.

Such text is switched off in the loaded page, so that nothing later meets it.
"""

import ctypes
import math
from collections.abc import Iterator
from ctypes import c_float
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.documents.symbol_fonts import symbol_font

Box = tuple[float, float, float, float]  # left, bottom, right, top

_WHITE, _PALE, _BLACK = 245, 140, 40  # brightness, of 255
_ALIKE = 12
_SLANT = 10  # degrees; a crooked scan has fewer
_HUGE = 40  # points
_ICON = (4, 24)  # points
_MAX_DEPTH = 4
_MAX_BOXES = 300
_PIXELS = 1200


class _Drawn(NamedTuple):
    handle: raw.FPDF_PAGEOBJECT
    kind: int
    outer: pdfium.PdfMatrix | None  # that of the forms round it
    opacity: float  # likewise
    optional: bool  # in a layer, which may be turned off

    def box(self) -> Box:
        left, bottom, right, top = c_float(), c_float(), c_float(), c_float()
        raw.FPDFPageObj_GetBounds(self.handle, left, bottom, right, top)
        box = left.value, bottom.value, right.value, top.value
        return self.outer.on_rect(*box) if self.outer else box

    def matrix(self) -> pdfium.PdfMatrix:
        own = raw.FS_MATRIX(1, 0, 0, 1, 0, 0)
        raw.FPDFPageObj_GetMatrix(self.handle, own)
        matrix = pdfium.PdfMatrix.from_raw(own)
        return matrix.multiply(self.outer) if self.outer else matrix


@dataclass
class Drawing:
    """What else matters to the text. The boxes are as on the unrotated page."""

    erased: list[Box] = field(default_factory=list)  # blacked out, or marked as struck
    icons: list[Box] = field(default_factory=list)
    symbol_fonts: bool = False
    pale: set[bytes] = field(default_factory=set)  # the addresses of such runs of text


def hide_unseen(page: pdfium.PdfPage) -> Drawing:
    top = (raw.FPDFPage_GetObject(page.raw, i) for i in range(raw.FPDFPage_CountObjects(page)))
    drawn = list(_walk(top, None, 1, False, 0))
    texts = [item for item in drawn if item.kind == raw.FPDF_PAGEOBJ_TEXT]
    if not texts:
        return Drawing()
    view = _View(page, texts)
    inks = [_ink(text) for text in texts]
    # The text that OCR has put on a scan is invisible, and is all there is.
    faded = sum(ink is None or ink > _WHITE for ink in inks) > 0.8 * len(inks)
    scanned = faded and any(item.kind == raw.FPDF_PAGEOBJ_IMAGE for item in drawn)
    gone = [
        text
        for text, ink in zip(texts, inks, strict=True)
        if not scanned and (view.hides(text, ink) or _is_watermark(text, ink, view))
    ]
    shapes = [item for item in drawn if item.kind != raw.FPDF_PAGEOBJ_TEXT]
    erased = [*_strike_marks(page), *_covers(drawn, view)]
    _switch(gone, on=False)
    fonts = {bytes(font): font for font in (raw.FPDFTextObj_GetFont(x.handle) for x in texts)}
    pale = {bytes(text.handle) for text, ink in zip(texts, inks, strict=True) if _is_pale(ink)}
    return Drawing(erased, list(_icons(shapes)), any(map(_is_symbols, fonts.values())), pale)


def _brightness(handle: raw.FPDF_PAGEOBJECT, opacity: float = 1) -> float:
    """Of its fill, as it would be on white paper."""
    red, green, blue, alpha = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(255)
    raw.FPDFPageObj_GetFillColor(handle, red, green, blue, alpha)
    own = 0.3 * red.value + 0.59 * green.value + 0.11 * blue.value
    return 255 - (255 - own) * min(opacity, alpha.value / 255)


def _is_pale(ink: float | None) -> bool:
    return ink is not None and _PALE < ink <= _WHITE


class _View:
    """The page as it is shown. It is drawn only if some text is in doubt."""

    def __init__(self, page: pdfium.PdfPage, texts: list[_Drawn]) -> None:
        self._page, self._texts = page, texts

    @cached_property
    def text_boxes(self) -> np.ndarray:
        return np.array([text.box() for text in self._texts])

    @cached_property
    def shown(self) -> pdfium.PdfBitmap:
        return self._render()

    @cached_property
    def backdrop(self) -> pdfium.PdfBitmap:
        _switch(self._texts, on=False)
        bitmap = self._render()
        _switch(self._texts, on=True)
        return bitmap

    def hides(self, text: _Drawn, ink: float | None) -> bool:
        if ink is None:
            return self.is_blank(self.backdrop, text.box())
        if ink > _WHITE:
            behind = self._pixels(self.backdrop, text.box())
            return bool(behind.size and behind.mean() > _WHITE)
        if text.optional:
            shown, behind = (self._pixels(x, text.box()) for x in (self.shown, self.backdrop))
            return bool(shown.size) and np.array_equal(shown, behind)
        return False

    def is_blank(self, bitmap: pdfium.PdfBitmap, box: Box) -> bool:
        left, bottom, right, top = box
        pixels = self._pixels(bitmap, (left + 1, bottom + 1, right - 1, top - 1))
        return bool(pixels.size and np.ptp(pixels, axis=(0, 1)).max() < _ALIKE)

    def crossing(self, box: Box) -> np.ndarray:
        """For each text, whether its middle line runs through the box."""
        left, bottom, right, top = self.text_boxes.T
        middle = (bottom + top) / 2
        return (left < box[2] - 1) & (right > box[0] + 1) & (box[1] < middle) & (middle < box[3])

    def _render(self) -> pdfium.PdfBitmap:
        scale = _PIXELS / max(1, *self._page.get_size())
        return self._page.render(scale=scale, draw_annots=False, may_draw_forms=False)

    def _pixels(self, bitmap: pdfium.PdfBitmap, box: Box) -> np.ndarray:
        place = bitmap.get_posconv(self._page).to_bitmap
        xs, ys = (sorted(axis) for axis in zip(place(*box[:2]), place(*box[2:]), strict=True))
        return bitmap.to_numpy()[max(0, ys[0]) : max(0, ys[1]), max(0, xs[0]) : max(0, xs[1]), :3]


def _walk(
    handles: Iterator[raw.FPDF_PAGEOBJECT],
    outer: pdfium.PdfMatrix | None,
    opacity: float,
    optional: bool,
    depth: int,
) -> Iterator[_Drawn]:
    for handle in handles:
        kind = raw.FPDFPageObj_GetType(handle)
        item = _Drawn(handle, kind, outer, opacity, optional or _is_in_layer(handle))
        if kind != raw.FPDF_PAGEOBJ_FORM:
            yield item
        elif depth < _MAX_DEPTH:
            count = raw.FPDFFormObj_CountObjects(handle)
            inside = (raw.FPDFFormObj_GetObject(handle, i) for i in range(count))
            alpha = ctypes.c_uint(255)
            raw.FPDFPageObj_GetFillColor(handle, *(ctypes.c_uint() for _ in "rgb"), alpha)
            through = min(opacity, alpha.value / 255)
            yield from _walk(inside, item.matrix(), through, item.optional, depth + 1)


def _is_in_layer(handle: raw.FPDF_PAGEOBJECT) -> bool:
    for index in range(raw.FPDFPageObj_CountMarks(handle)):
        name, mark = (ctypes.c_ushort * 3)(), raw.FPDFPageObj_GetMark(handle, index)
        raw.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), ctypes.c_ulong())
        if list(name) == [*b"OC", 0]:
            return True
    return False


def _ink(text: _Drawn) -> float | None:
    """None for text that is not painted at all."""
    mode = raw.FPDFTextObj_GetTextRenderMode(text.handle)
    if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
        return None
    filled = mode in (raw.FPDF_TEXTRENDERMODE_FILL, raw.FPDF_TEXTRENDERMODE_FILL_CLIP)
    ink = _brightness(text.handle, text.opacity)
    return ink if filled else min(ink, _WHITE)


def _is_watermark(text: _Drawn, ink: float | None, view: _View) -> bool:
    """Two of: slanted, pale, huge. Level text must also lie across other text."""
    matrix, pale = text.matrix(), _is_pale(ink)
    if not (pale or matrix.b):
        return False
    size = c_float()
    raw.FPDFTextObj_GetFontSize(text.handle, size)
    huge = size.value * math.hypot(matrix.c, matrix.d) >= _HUGE
    if _SLANT < math.degrees(math.atan2(matrix.b, matrix.a)) % 90 < 90 - _SLANT:
        return pale or huge
    if not (pale and huge):
        return False
    box = text.box()
    heights = view.text_boxes[:, 3] - view.text_boxes[:, 1]
    return (view.crossing(box) & (heights < (box[3] - box[1]) / 2)).sum() > 1


def _covers(drawn: list[_Drawn], view: _View) -> Iterator[Box]:
    """Boxes that are painted over text, or are as black as the text on them."""
    fill, stroked = ctypes.c_int(), ctypes.c_int()
    earlier = tried = 0
    for item in drawn:
        earlier += item.kind == raw.FPDF_PAGEOBJ_TEXT
        if item.kind != raw.FPDF_PAGEOBJ_PATH or raw.FPDFPath_CountSegments(item.handle) > 5:
            continue
        raw.FPDFPath_GetDrawMode(item.handle, fill, stroked)
        if not fill.value or min((box := item.box())[2] - box[0], box[3] - box[1]) < _ICON[0]:
            continue
        if (tried := tried + 1) > _MAX_BOXES:
            return
        under = view.crossing(box)[: None if _brightness(item.handle) < _BLACK else earlier]
        if under.any() and view.is_blank(view.shown, box):
            yield box


def _strike_marks(page: pdfium.PdfPage) -> Iterator[Box]:
    """Where a reviewer has struck text out."""
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        note = raw.FPDFPage_GetAnnot(page.raw, index)
        struck = raw.FPDFAnnot_GetSubtype(note) == raw.FPDF_ANNOT_STRIKEOUT
        for part in range(raw.FPDFAnnot_CountAttachmentPoints(note) if struck else 0):
            raw.FPDFAnnot_GetAttachmentPoints(note, part, q := raw.FS_QUADPOINTSF())
            xs, ys = (q.x1, q.x2, q.x3, q.x4), (q.y1, q.y2, q.y3, q.y4)
            yield min(xs), min(ys), max(xs), max(ys)
        raw.FPDFPage_CloseAnnot(note)


def _icons(shapes: list[_Drawn]) -> Iterator[Box]:
    for shape in shapes:
        segments = raw.FPDFPath_CountSegments(shape.handle)
        # Two points make a rule, and five a box.
        if segments not in (2, 5):
            box = shape.box()
            if all(_ICON[0] < side < _ICON[1] for side in (box[2] - box[0], box[3] - box[1])):
                yield box


def _is_symbols(font: raw.FPDF_FONT) -> bool:
    name = ctypes.create_string_buffer(128)
    raw.FPDFFont_GetBaseFontName(font, name, len(name))
    return bool(symbol_font(name.value.decode("latin-1").rpartition("+")[2]))


def _switch(texts: list[_Drawn], on: bool) -> None:
    for text in texts:
        raw.FPDFPageObj_SetIsActive(text.handle, on)
