"""Takes a document out of a knowledge base."""

import shutil
from pathlib import Path, PurePosixPath

from kb_distill.core.errors import KBError
from kb_distill.core.progress import listed
from kb_distill.core.results import Removed
from kb_distill.store import Store
from kb_distill.store.evaluations import evaluation_folder
from kb_distill.store.versions import Version, purge, read_version, version_names


def reading_folder(kb: Path) -> Path:
    """Text that has been read, and waits to be indexed."""
    return kb / "reading"


def remove(store: Store, name: str, *, with_versions: bool) -> Removed:
    """`with_versions` also works on a document that an earlier call removed."""
    held = {document.path: document for document in store.documents()}
    removed = store.state.removed
    path = _match(name, {*held, *(removed.values() if with_versions else ())})
    # A file that was removed and ingested again has had several ids.
    ids = {number for number, known in removed.items() if known == path}
    chunks, pairs = len(store.chunks()), len(store.pairs())
    if path in held:
        ids.add(held[path].id)
        store.remove_documents([held[path]])
    shutil.rmtree(evaluation_folder(store.folder), ignore_errors=True)
    shutil.rmtree(reading_folder(store.folder), ignore_errors=True)
    purged = purge(store, ids) if with_versions else []
    return Removed(
        path=path,
        chunks=chunks - len(store.chunks()),
        pairs=pairs - len(store.pairs()),
        purged=purged,
        seen_by=[v for v in version_names(store) if read_version(store, v).saw(ids)],
    )


def removed_but_seen(store: Store, version: Version) -> list[str]:
    """The file names of the removed documents that a version learnt from."""
    paths = {path for number, path in store.state.removed.items() if version.saw([number])}
    return sorted(PurePosixPath(path).name for path in paths)


def _match(name: str, paths: set[str]) -> str:
    """By the end of its path, or by a path from the current folder if that alone is ambiguous."""
    given = Path(name).expanduser()
    found = sorted(path for path in paths if path.endswith(f"/{given.as_posix()}"))
    if len(found) != 1 and (whole := given.resolve().as_posix()) in paths:
        found = [whole] if not found or name != given.name else found
    if not found:
        known = listed(sorted(PurePosixPath(path).name for path in paths), 10) or "nothing"
        raise KBError(f"There is no document {name}. The knowledge base holds {known}.")
    if len(found) > 1:
        raise KBError(f"{name} could be {listed(found, 10)}. Give more of its path.")
    return found[0]
