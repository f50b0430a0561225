"""Keeps slow work on disk, such as a page that OCR has read, for a run that is stopped."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec


def kept[Result](
    folder: Path | None, name: str, kind: type[Result], make: Callable[[], Result]
) -> Result:
    """What `make` gives, or gave before. A file that was cut short is made again."""
    if folder is None:
        return make()
    path = folder / f"kept{name}.json"
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    result = make()
    with suppress(OSError, UnicodeError):  # not keeping it costs only time
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(result))
    return result
