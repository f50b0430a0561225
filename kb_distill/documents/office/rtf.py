"""Makes anydoc notice RTF's hidden, deleted and raised text, and the Symbol font.

It follows only bold, italic and struck text through a file's groups. Chunks have no use for the
first two, so here bold stands for raised text, and italic for the Symbol font.
"""

import re

from anydoc import Style

from kb_distill.documents.office.runs import shown

_TOKEN = re.compile(rb"\\([a-z]{1,32})(-?\d{1,10})? ?|\\.", re.S)
_SYMBOL_FONT = re.compile(rb"\\f(\d+)(?:\\[a-z]+-?\d* ?|\{[^{}]{0,80}\}| ){1,20}Symbol(?:;|\{)")
# Word saves an inserted symbol as a field with an empty result.
_SYMBOL_FIELD = re.compile(
    rb'\{\\field\{\\\*\\fldinst ?SYMBOL (\d{1,3}) \\\\f "([\w ]{1,20})"[^{}]{0,40}\}'
    rb"\{\\fldrslt[^{}]{0,80}\}\}"
)
_STANDS_FOR = {
    b"b": b"",
    b"i": b"",
    b"super": b"\\b",
    b"sub": b"\\b0",
    b"nosupersub": b"\\b0",
    b"v": b"\\strike",
    b"deleted": b"\\strike",
}


def correct_rtf(data: bytes) -> bytes:
    symbol_fonts = set(_SYMBOL_FONT.findall(data))
    pieces, at = [], 0
    while token := _TOKEN.search(data, at):
        pieces.append(data[at : token.start()])
        word, number, at = token[1], token[2] or b"", token.end()
        if word == b"bin":  # so many bytes of a picture
            at += max(0, int(number or 0))
        elif word == b"f" and symbol_fonts:
            pieces.append(b"\\f%s\\i%d " % (number, number in symbol_fonts))
        elif word == b"up":
            pieces.append(b"\\b " if number != b"0" else token[0])
        elif word in _STANDS_FOR:
            # An unknown word does nothing, and still ends the word before it.
            pieces.append((_STANDS_FOR[word] or b"\\unused") + number + b" ")
        else:
            pieces.append(token[0])
    return _SYMBOL_FIELD.sub(_symbol, b"".join([*pieces, data[at:]]))


def shown_in_rtf(text: str, style: Style) -> str:
    return shown(text, "Symbol" if style.italic else "", style.bold)


def _symbol(field: re.Match[bytes]) -> bytes:
    units = memoryview(shown(chr(int(field[1])), field[2].decode()).encode("utf-16")).cast("h")
    return b"{\\uc0%s}" % b"".join(b"\\u%d " % unit for unit in units[1:])
