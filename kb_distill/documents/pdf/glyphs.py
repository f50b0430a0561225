"""A page's characters, with the place and font of each."""

import ctypes
import math
import re
from functools import lru_cache, partial
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from kb_distill.text.sentences import Span

_MONO = re.compile(r"mono(?!type)|courier|consol|menlo|typewriter|code|tt\d|nimbusmon|txtt", re.I)
_BOLD = re.compile(r"bold|black|heavy|demi|-medi|bx\d", re.I)
_FIXED_PITCH = 1


class Style(NamedTuple):
    font: str
    size: float
    bold: bool
    mono: bool
    cos: float
    sin: float
    direction: int
    stamped: bool  # pale, or not in the page's direction


class Place(NamedTuple):
    """With the page turned so that the character stands upright."""

    left: float
    right: float
    y: float


class Glyphs:
    def __init__(self, text_page: pdfium.PdfTextPage, pale: set[bytes]) -> None:
        self._page = page = text_page.raw
        self._upright = math.radians(text_page.page.get_rotation())
        # Unlike get_text_range, this gives exactly one character for each index.
        codes = map(partial(raw.FPDFText_GetUnicode, page), range(text_page.count_chars()))
        self.text = "".join([chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes])
        self._runs: dict[bytes, Style] = {}
        self._styles: list[Style | None] = [None] * len(self.text)
        self._x, self._y, self._box = ctypes.c_double(), ctypes.c_double(), raw.FS_RECTF()
        self._name, self._flags = ctypes.create_string_buffer(128), ctypes.c_int()
        self._matrix, self._pale = raw.FS_MATRIX(1, 0, 0, 1, 0, 0), pale

    def style(self, index: int) -> Style:
        """The same object for all the characters of a run."""
        if (style := self._styles[index]) is None:
            run = raw.FPDFText_GetTextObject(self._page, index)
            if (style := self._runs.get(bytes(run))) is None:
                style = self._runs[bytes(run)] = self._style(index, run)
            self._styles[index] = style
        return style

    def direction(self, word: Span) -> int:
        """In steps of 30 degrees."""
        return self.style(word[0]).direction

    def place(self, index: int) -> Place:
        style, box = self.style(index), self._box
        raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        raw.FPDFText_GetLooseCharBox(self._page, index, box)
        cos, sin = style.cos, style.sin
        one, other = box.left * cos + box.bottom * sin, box.right * cos + box.top * sin
        return Place(min(one, other), max(one, other), self._y.value * cos - self._x.value * sin)

    def _style(self, index: int, run: raw.FPDF_PAGEOBJECT) -> Style:
        self._name.value, self._flags.value, matrix = b"", 0, self._matrix
        raw.FPDFText_GetFontInfo(self._page, index, self._name, len(self._name), self._flags)
        name, bold, mono = _font(self._name.value, self._flags.value)
        raw.FPDFText_GetMatrix(self._page, index, matrix)
        # Some writers set all text in size 1, and scale it.
        size = abs(raw.FPDFText_GetFontSize(self._page, index)) * math.hypot(matrix.c, matrix.d)
        angle = math.atan2(matrix.b, matrix.a)
        stamped = math.cos(angle - self._upright) < 0.98 or bytes(run) in self._pale
        size = max(1, round(size, 1))
        direction = round(math.degrees(angle) / 30) % 12
        return Style(name, size, bold, mono, math.cos(angle), math.sin(angle), direction, stamped)


@lru_cache(maxsize=256)
def _font(base_name: bytes, flags: int) -> tuple[str, bool, bool]:
    name = base_name.decode("latin-1").rpartition("+")[2]
    return name, bool(_BOLD.search(name)), bool(flags & _FIXED_PITCH or _MONO.search(name))
