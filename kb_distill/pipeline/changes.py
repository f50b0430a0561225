"""Compares the files that were named with the documents that a knowledge base holds."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.core.progress import listed, say, stage
from kb_distill.core.settings import Settings
from kb_distill.core.workers import Workers
from kb_distill.documents.files import Document, NoText, file_digest, read_document
from kb_distill.documents.folders import Found, find_documents
from kb_distill.documents.keeping import kept
from kb_distill.documents.pdf import ocr
from kb_distill.store import Store, StoredDocument
from kb_distill.store.removal import reading_folder

_READERS = 5  # raised when the readers change, so that the files are read again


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
    gone: list[str] = field(default_factory=list)  # from a named folder, or now excluded, but kept
    skipped: list[Path] = field(default_factory=list)  # of no supported type, or without text
    failures: list[str] = field(default_factory=list)  # a message for each unreadable file
    warnings: list[str] = field(default_factory=list)  # and for each that lost pages


def find_files(paths: Sequence[Path], exclude: Sequence[str] = ()) -> Found:
    """With no paths, an ingest goes on with the documents that it has."""
    if exclude and not paths:
        raise KBError("--exclude needs the folder to search: `ingest PATH --exclude GLOB`.")
    return find_documents(paths, exclude) if paths else Found()


def read_changes(
    paths: Sequence[Path], found: Found, store: Store, settings: Settings, workers: Workers
) -> Changes:
    """Reads what is new or edited. One bad file does not stop the others, unless all are bad."""
    skipped = [path for path in found.skipped if not path.is_relative_to(store.folder.resolve())]
    for note in replace(found, skipped=skipped).notes():
        say(note)
    known = {document.path: document for document in store.documents()}
    old_size = store.state.chunk_size
    changes = Changes(
        settings.chunk_size or old_size, failures=list(found.failures), skipped=skipped
    )
    resizing = changes.chunk_size != old_size
    absent = {path: document for path, document in known.items() if not Path(path).exists()}
    # A file in a folder that cannot be listed only looks gone.
    pruning = settings.prune and not found.failures
    excluded = _excluded(known, absent, found)
    staying = [d for p, d in known.items() if p not in absent and not (pruning and p in excluded)]
    due = {*found.files, *(Path(d.path) for d in staying if resizing)}
    outdated = {Path(d.path) for d in staying if Path(d.path) not in due and _is_outdated(d)}
    if outdated:
        say(f"Reading again, with newer readers: {listed(sorted(p.name for p in outdated))}.")
    # Text is not left lying on other machines.
    kept_in = None if workers.elsewhere else reading_folder(store.folder)
    start = partial(_Reader, changes.chunk_size, settings.password, kept_in)
    errors = _read(sorted(due | outdated), known, absent, changes, start, workers)
    if due and due <= errors.keys():
        raise KBError(
            "\n".join([*found.failures, *(_told(f, errors[f], known) for f in sorted(due))])
        )
    named = {path.resolve() for path in paths}
    for file, error in errors.items():
        if file in outdated:  # such as a PDF whose password was not given this time
            changes.warnings.append(_told(file, error, known))
        elif isinstance(error, NoText) and file not in named and file.as_posix() not in known:
            changes.skipped.append(file)
            changes.warnings.append(f"Skipped: {error}")
        else:
            changes.failures.append(_told(file, error, known))

    folders = [path for path in named if path.is_dir()]
    gone = [d for d in absent.values() if any(map(Path(d.path).is_relative_to, folders))]
    if pruning:
        changes.pruned = [*gone, *excluded.values()]
    else:
        changes.gone = [document.path for document in (*gone, *excluded.values())]
    if resizing:
        _require_all_recut(known, changes)
    _report(changes)
    return changes


def _excluded(
    known: dict[str, StoredDocument], absent: dict[str, StoredDocument], found: Found
) -> dict[str, StoredDocument]:
    """The documents whose files are still there, but were passed over this time."""
    files, passed_over = set(found.files), set(found.excluded)
    return {
        path: document
        for path, document in known.items()
        if path not in absent
        and Path(path) not in files
        and not passed_over.isdisjoint([Path(path), *Path(path).parents])
    }


def _is_outdated(document: StoredDocument) -> bool:
    """Read by older readers, and not edited since: an edit is taken only from a named file."""
    if document.cutting.partition(" ")[0] not in ("", str(_READERS)):
        with suppress(KBError):
            return file_digest(Path(document.path)) == document.sha256
    return False


def _told(file: Path, error: KBError, known: dict[str, StoredDocument]) -> str:
    return f"{error} Its earlier text stays." if file.as_posix() in known else str(error)


def _read(
    files: list[Path],
    known: dict[str, StoredDocument],
    absent: dict[str, StoredDocument],
    changes: Changes,
    start: Callable[[], _Reader],
    workers: Workers,
) -> dict[Path, KBError]:
    """Adds what is new, edited or moved to `changes`, and returns what could not be read."""
    cutting, due = f"{_READERS} {changes.chunk_size}", {}
    results: dict[Path, Document | KBError] = {}
    with stage("Reading") as bar:
        for file in files:
            try:
                path, sha256 = file.as_posix(), file_digest(file)
            except KBError as error:
                results[file] = error
                continue
            was = known.get(path) or next((d for d in absent.values() if d.sha256 == sha256), None)
            if was and was.path != path:
                changes.moved[absent.pop(was.path).path] = path
            if was is None or (was.sha256, was.cutting) != (sha256, cutting):
                due[file] = sha256
        for count, (file, result) in enumerate(
            workers.map(start, due.items(), with_model=False), 1
        ):
            results[file] = result
            bar.advance(count / len(due), f"{count} of {len(due)} files")
    failures = {}
    for file, result in sorted(results.items()):
        if isinstance(result, KBError):
            failures[file] = result
        else:
            changes.warnings += result.warnings
            change = Change(file.as_posix(), due[file], result.chunks, cutting * result.complete)
            changes.read.append(change)
    return failures


@dataclass(frozen=True)
class _Reader:
    """Keeps what it reads, so that an ingest which is stopped before the index need not again."""

    chunk_size: int
    password: str | None
    kept_in: Path | None

    def __call__(self, job: tuple[Path, str]) -> tuple[Path, Document | KBError]:
        file, sha256 = job
        folder = self.kept_in and self.kept_in / f"{sha256}-{_READERS}-{ocr.is_installed()}"

        def read() -> Document:
            document = read_document(file, self.chunk_size, self.password, _announce_ocr, folder)
            if file_digest(file) != sha256:
                if folder:
                    shutil.rmtree(folder, ignore_errors=True)
                raise KBError(
                    f"{file} changed while it was read, or a worker has another file at that "
                    "path. Run the command again."
                )
            return document

        try:
            return file, kept(folder, f"{file.suffix}-{self.chunk_size}", Document, read)
        except KBError as error:
            return file, error
        except Exception as error:  # a reader's own fault costs this file alone
            return file, KBError(f"Cannot read {file}: {error!r}. Save it in another format.")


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
        say(f"Gone from its folder or excluded, but kept until you ingest with --prune: {path}")
    for document in changes.pruned:
        say(f"Removing, since it has gone from its folder or is excluded: {document.path}")
