"""Makes anydoc notice RTF's hidden, deleted and raised text, symbol fonts and heading styles.

It follows only bold, italic and struck text through a file's groups. Chunks have no use for the
first two, so here bold stands for raised text, and italic for lowered.
"""

import re
from dataclasses import dataclass, replace

from anydoc import Style

from kb_distill.documents.office.runs import shown
from kb_distill.documents.symbol_fonts import as_shown, symbol_font

_TOKEN = re.compile(rb"\\([a-z]{1,32})(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\.|[{}]", re.S)
_FONT = re.compile(rb"\\f(\d+)(?:\\[a-z]+-?\d*\b ?|\{[^{}]{0,80}\}){1,20}([A-Z][\w ]{0,30})[;{]")
# Word saves an inserted symbol as a field with an empty result.
_SYMBOL_FIELD = re.compile(
    rb'\{\\field\{\\\*\\fldinst ?SYMBOL (\d{1,3}) \\\\f "([\w ]{1,20})"[^{}]{0,40}\}'
    rb"\{\\fldrslt[^{}]{0,80}\}\}"
)
_HEADING_STYLE = re.compile(rb"(?i)(?<=\d )heading ([1-9]);\}")
_NOT_TEXT = (b"fonttbl", b"stylesheet", b"listtable", b"listtext", b"pntext", b"pict", b"fldinst")
_STANDS_FOR = {
    # An unknown word does nothing, and still ends the word before it.
    b"b": b"\\unused",
    b"i": b"\\unused",
    b"super": b"\\i0\\b",
    b"sub": b"\\b0\\i",
    b"nosupersub": b"\\b0\\i0",
    b"v": b"\\strike",
    b"deleted": b"\\strike",
}


@dataclass
class _Group:
    font: str = ""  # if it is one of symbols
    is_text: bool = True
    stand_ins: int = 1  # the characters after each \u, for readers without Unicode


def correct_rtf(data: bytes) -> bytes:
    fonts = {key: symbol_font(name.decode()) or "" for key, name in _FONT.findall(data)}
    data = _HEADING_STYLE.sub(lambda s: b"\\outlinelevel%d %s" % (int(s[1]) - 1, s[0]), data)
    groups, pieces, at, skip = [_Group()], [], 0, 0
    while token := _TOKEN.search(data, at):
        group, text = groups[-1], data[at : token.start()]
        word, number, at = token[1], token[2] or b"", token.end()
        piece = token[0]
        if group.font and group.is_text:
            characters = re.sub(rb"[\r\n]", b"", text) + bytes.fromhex((token[3] or b"").decode())
            text = _escaped(characters[skip:].decode("latin-1"), group.font)
            skip = max(0, skip - len(characters)) if token[3] else 0
            if word == b"u":
                piece, skip = _escaped(chr(int(number or 0) % 0x10000), group.font), group.stand_ins
            elif token[3]:
                piece = b""
        if word == b"bin":  # so many bytes of a picture
            piece, at = b"", at + max(0, int(number or 0))
        elif word in _STANDS_FOR:
            piece = _STANDS_FOR[word] + number + b" "
        elif word == b"up" and number != b"0":
            piece = b"\\b "
        _follow(token, groups, fonts)
        pieces += [text, piece]
    corrected = b"".join([*pieces, data[at:]])
    return _SYMBOL_FIELD.sub(lambda f: _escaped(chr(int(f[1])), f[2].decode()), corrected)


def shown_in_rtf(text: str, style: Style) -> str:
    return shown(text, shift=style.bold - style.italic)


def _follow(token: re.Match[bytes], groups: list[_Group], fonts: dict[bytes, str]) -> None:
    if token[0] == b"{":
        groups.append(replace(groups[-1]))
    elif token[0] == b"}" and len(groups) > 1:
        groups.pop()
    elif token[1] in (b"f", b"plain"):
        groups[-1].font = fonts.get(token[2], "")
    elif token[1] == b"uc":
        groups[-1].stand_ins = max(0, int(token[2] or 1))
    elif token[1] in _NOT_TEXT:
        groups[-1].is_text = False


def _escaped(text: str, font: str) -> bytes:
    units = memoryview(as_shown(text, font).encode("utf-16", "surrogatepass")).cast("h")[1:]
    return b"{\\uc0%s}" % b"".join(b"\\u%d " % unit for unit in units) if text else b""
