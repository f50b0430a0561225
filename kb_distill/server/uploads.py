"""Keeps the files that come through the page, in the knowledge base's own folder."""

import re
import secrets
import unicodedata
from collections.abc import AsyncIterator
from pathlib import Path

from kb_distill.core.errors import KBError
from kb_distill.documents.formats import require_format, require_within_limit
from kb_distill.server.refusals import Refusal

_LONGEST = 200  # bytes
# What some system would take for a path, a device or a hidden file.
_UNFIT = re.compile(
    r'(?i)[/\\:*?"<>|\x00-\x1f\x7f-\x9f]|^[. ]|[. ]$|^(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)'
)


class Uploads:
    def __init__(self, kb: Path) -> None:
        self.folder = kb.resolve() / "uploads"
        for partial in self.folder.glob(".*.partial"):  # from a server that was killed
            partial.unlink(missing_ok=True)

    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("[!.]*") if path.is_file())

    async def save(self, name: str, body: AsyncIterator[bytes], *, replace: bool) -> Path:
        """The file appears whole or not at all."""
        name = unicodedata.normalize("NFC", name)
        if not 0 < len(name.encode()) <= _LONGEST or _UNFIT.search(name):
            raise KBError(
                f"A file's name may have up to {_LONGEST} bytes, and no path, leading dot or any "
                'of \\ / : * ? " < > |. Rename the file.'
            )
        require_format(Path(name))
        path, partial = self.folder / name, self.folder / f".{secrets.token_hex(8)}.partial"
        try:
            self.folder.mkdir(exist_ok=True)
            with partial.open("xb") as file:
                async for block in body:
                    require_within_limit(Path(name), file.tell() + len(block))
                    file.write(block)
            if path.exists() and not replace:
                raise Refusal(409, "exists", f"{name} has been uploaded before.")
            return partial.replace(path)
        except OSError as error:
            raise Refusal(507, "not_stored", f"Cannot store {name}: {error.strerror}.") from error
        finally:
            partial.unlink(missing_ok=True)
