"""Opens the zip archives that EPUB and DOCX files are, without trusting what they declare."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from kb_distill.core.errors import KBError

MAX_UNPACKED_MB = 50

# What zipfile raises for a missing, corrupt, truncated or encrypted member.
ZIP_ERRORS = (KeyError, BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


def open_archive(path: Path) -> ZipFile:
    try:
        return ZipFile(path)
    except ZIP_ERRORS as error:
        raise damaged(path) from error


def damaged(path: Path) -> KBError:
    kind = path.suffix[1:].upper()
    return KBError(f"{path} is damaged, or is not really {kind}. Download or export it again.")


def require_small(archive: ZipFile, names: Iterable[str], path: Path) -> None:
    """Refuses members that are too large together, before any is unpacked."""
    wanted = set(names)
    size = sum(member.file_size for member in archive.infolist() if member.filename in wanted)
    if size > MAX_UNPACKED_MB * 1_000_000:
        raise KBError(
            f"{path} unpacks to {size / 1e6:,.0f} MB of text, past the limit of "
            f"{MAX_UNPACKED_MB} MB. Split it into smaller files."
        )


def unpack(archive: ZipFile, name: str) -> bytes:
    """A member's content. One that is larger than it declares fails its checksum."""
    member = archive.getinfo(name)
    # Only these methods, and only a read with a size, stop unpacking at the declared size.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadZipFile(f"{name} is compressed in a way that the format forbids")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)
