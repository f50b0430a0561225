"""Turns a file's bytes into text with `\\n` for line ends."""

import re
from pathlib import Path

import chardet

from kb_distill.core.errors import KBError

_USUAL = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
_ASCII = bytes(range(128))
# With fewer other bytes than this, some rare encoding always fits a little better by chance.
_ENOUGH_TO_TELL = 40
_DECLARATION = re.compile(rb"(?i)charset|<\?xml")
_HEAD = 4096
# Colours and cursor moves, links and window titles, and the choice of a character set.
_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0B]|[=>])"


def decode(data: bytes, path: Path) -> str:
    data = re.sub(_ESCAPE.encode(), b"", data) if b"\x1b[" in data and b"\0" not in data else data
    encoding = _declared(data) or _detected(data)
    if encoding is None or "\0" in (text := data.decode(encoding, errors="replace")):
        raise KBError(
            f"{path} holds binary data (such as NUL bytes), not text. "
            "Give it the extension of its real type, or save it as UTF-8 text."
        )
    return re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff"))


def without_escapes(text: str) -> str:
    """A terminal's output, as it was shown."""
    return re.sub(_ESCAPE, "", text)


def _declared(data: bytes) -> str | None:
    """What a page says of itself, unless its bytes show that it has been saved in another way."""
    if not _DECLARATION.search(data, 0, _HEAD):
        return None
    found = chardet.detect(data, max_bytes=len(data), prefer_superset=True)
    return found["encoding"] if found["mime_type"] in ("text/html", "text/xml") else None


def _detected(data: bytes) -> str | None:
    return chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        include_encodings=_USUAL if len(data.translate(None, _ASCII)) < _ENOUGH_TO_TELL else None,
        max_bytes=max(1, len(data)),
        prefer_superset=True,
    )["encoding"]
