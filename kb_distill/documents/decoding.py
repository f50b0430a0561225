"""Turns a file's bytes into text with `\\n` for line ends."""

import re
from pathlib import Path

import chardet

from kb_distill.core.errors import KBError

_USUAL = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
_ASCII = bytes(range(128))
# With fewer other bytes than this, some rare encoding always fits a little better by chance.
_ENOUGH_TO_TELL = 40


def decode(data: bytes, path: Path) -> str:
    encoding = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        include_encodings=_USUAL if len(data.translate(None, _ASCII)) < _ENOUGH_TO_TELL else None,
        max_bytes=max(1, len(data)),
        prefer_superset=True,
    )["encoding"]
    if encoding is None or "\0" in (text := data.decode(encoding, errors="replace")):
        raise KBError(
            f"{path} holds binary data (such as NUL bytes), not text. "
            "Give it the extension of its real type, or save it as UTF-8 text."
        )
    return re.sub(r"\r+\n|\r", "\n", text.removeprefix("\ufeff"))
