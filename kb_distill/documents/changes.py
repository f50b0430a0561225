"""Compares the files that were named with the documents that a knowledge base holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kb_distill.documents.chunk import Chunk
from kb_distill.documents.files import Found, file_digest, find_documents, read_document
from kb_distill.errors import KBError
from kb_distill.progress import listed, say, stage
from kb_distill.settings import DEFAULT_CHUNK_SIZE, Settings
from kb_distill.store import Store, StoredDocument

_READERS = 2  # raised when the readers change, so that a named file is read again


@dataclass(frozen=True)
class Change:
    """A document's new content."""

    path: str  # absolute, with forward slashes
    sha256: str
    chunks: Sequence[Chunk]
    cutting: str


@dataclass
class Changes:
    chunk_size: int
    read: list[Change] = field(default_factory=list)
    moved: dict[str, str] = field(default_factory=dict)  # the new path, by the old
    pruned: list[StoredDocument] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)  # from a named folder, but kept
    failures: list[str] = field(default_factory=list)  # a message for each unreadable file
    warnings: list[str] = field(default_factory=list)  # and for each that lost pages


def find_files(paths: Sequence[Path]) -> Found:
    """With no paths, an ingest goes on with the documents that it has."""
    return find_documents(paths) if paths else Found([], [])


def read_changes(paths: Sequence[Path], found: Found, store: Store, settings: Settings) -> Changes:
    """Reads what is new or edited. One bad file does not stop the others, unless all are bad."""
    if skipped := [p.name for p in found.skipped if not p.is_relative_to(store.folder.resolve())]:
        say(f"Skipped, not of a supported type: {listed(skipped)}.")
    known = {document.path: document for document in store.documents()}
    old_size = store.get("chunk_size") or DEFAULT_CHUNK_SIZE
    changes = Changes(settings.chunk_size or old_size, failures=list(found.failures))
    resizing = changes.chunk_size != old_size
    absent = {path: document for path, document in known.items() if not Path(path).exists()}
    files = sorted({*found.files, *(Path(p) for p in known if resizing and p not in absent)})
    with stage("Reading") as bar:
        for count, file in enumerate(files, 1):
            try:
                _read(file, known, absent, changes, settings.password)
            except KBError as error:
                kept = " Its earlier text stays." if file.as_posix() in known else ""
                changes.failures.append(f"{error}{kept}")
            bar.advance(count / len(files), f"{count} of {len(files)} files")
    if files and len(changes.failures) == len(files) + len(found.failures):
        raise KBError("\n".join(changes.failures))

    folders = [path.resolve() for path in paths if path.is_dir()]
    gone = [d for d in absent.values() if any(map(Path(d.path).is_relative_to, folders))]
    # A file in a folder that cannot be listed only looks gone.
    if settings.prune and not found.failures:
        changes.pruned = gone
    else:
        changes.gone = [document.path for document in gone]
    if resizing:
        _require_all_recut(known, changes)
    _report(changes)
    return changes


def _read(
    file: Path,
    known: dict[str, StoredDocument],
    absent: dict[str, StoredDocument],
    changes: Changes,
    password: str | None,
) -> None:
    path, sha256, cutting = file.as_posix(), file_digest(file), f"{_READERS} {changes.chunk_size}"
    stored = known.get(path) or next((d for d in absent.values() if d.sha256 == sha256), None)
    if stored and stored.path != path:
        changes.moved[absent.pop(stored.path).path] = path
    if stored is None or (stored.sha256, stored.cutting) != (sha256, cutting):
        document = read_document(file, changes.chunk_size, password, _announce_ocr)
        changes.warnings += document.warnings
        changes.read.append(Change(path, sha256, document.chunks, cutting * document.complete))


def _announce_ocr(done: int, total: int) -> None:
    if done % 10 == 0:
        say(f"Reading scanned page {done + 1} of {total} by OCR, at several seconds a page ...")


def _require_all_recut(known: dict[str, StoredDocument], changes: Changes) -> None:
    done = {change.path for change in changes.read} | {d.path for d in changes.pruned}
    if left := [d.name for path, d in known.items() if changes.moved.get(path, path) not in done]:
        remedy = "Name the files where they are now, or remove them with `kb-distill remove`."
        cause = f"A new --chunk-size needs every file, and these cannot be read: {listed(left)}."
        raise KBError("\n".join([*changes.failures, f"{cause} {remedy}"]))


def _report(changes: Changes) -> None:
    for failure in changes.failures:
        say(f"Left out: {failure}")
    for warning in changes.warnings:
        say(warning)
    for path in changes.gone:
        say(f"Gone from its folder, but kept until you ingest with --prune: {path}")
    for document in changes.pruned:
        say(f"Removing, since it has gone from its folder: {document.path}")
