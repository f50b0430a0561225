"""Follows a folder. A document is removed only when its file was plainly deleted."""

import threading
from collections.abc import Collection
from pathlib import Path

from watchfiles import Change, watch

from kb_distill.core.errors import KBError
from kb_distill.core.progress import say
from kb_distill.documents.folders import find_documents
from kb_distill.documents.formats import format_of
from kb_distill.knowledge_base import KnowledgeBase
from kb_distill.server.ingests import Ingests

_LOOK_SECONDS = 1
_SETTLE_MILLISECONDS = 400  # of quiet, so that a file is not read while it is being written


class Watcher:
    def __init__(self, kb: KnowledgeBase, folder: Path, ingests: Ingests) -> None:
        self._kb, self._ingests, self.folder = kb, ingests, folder
        self.notes: list[str] = []  # on what is passed over, or why the folder is not followed

    def run(self, stopped: threading.Event) -> None:
        while not stopped.is_set():
            try:
                self._follow(stopped)
            except (OSError, RuntimeError, KBError) as error:
                note = f"Cannot follow {self.folder}, and its documents are kept: {error}"
                if self.notes != [note]:
                    say(note)
                self.notes = [note]
            stopped.wait(_LOOK_SECONDS)

    def _follow(self, stopped: threading.Event) -> None:
        """Until the path names another folder or none, as it does when a drive is unmounted."""
        identity, first = self._identity(), True
        for changes in watch(
            self.folder,
            watch_filter=self._matters,
            step=_SETTLE_MILLISECONDS,
            stop_event=stopped,
            rust_timeout=1000 * _LOOK_SECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            deleted = {Path(path) for change, path in changes if change == Change.deleted}
            if self.folder in deleted or self._identity() != identity:
                return
            # Only now is it watched, so nothing falls between this look and the first event.
            if first or changes:
                self._catch_up(deleted, read=first or any(Path(p).exists() for _, p in changes))
            first = False

    def _catch_up(self, deleted: Collection[Path], *, read: bool) -> None:
        with self._kb.store() as store:
            held = [Path(document.path) for document in store.documents()]
        ours = {path: path.exists() for path in held if path.is_relative_to(self.folder)}
        # With no event to go by, a neighbour that is still there shows that the drive is.
        mounted = {path.parent for path, there in ours.items() if there}
        gone = [path for path, there in ours.items() if not there and path.parent in mounted]
        gone += [path for path in deleted if not path.exists()]
        for path in gone:
            self._ingests.forget(path)
        try:
            self.notes = find_documents([self.folder], self._ingests.exclude).notes()
        except KBError as error:  # it holds none
            self.notes, read = [str(error)], False
        self._ingests.read([self.folder] * read, gone)

    def _identity(self) -> tuple[int, int]:
        found = self.folder.stat()
        return found.st_dev, found.st_ino

    def _matters(self, change: Change, name: str) -> bool:
        """Not the knowledge base, which may lie inside the folder, and which an ingest changes."""
        path = Path(name)
        if path.is_relative_to(self._kb.folder.resolve()) or not path.is_relative_to(self.folder):
            return False
        if any(part.startswith((".", "~$")) for part in path.relative_to(self.folder).parts):
            return False
        if change == Change.deleted or format_of(path):
            return True
        return change == Change.added and path.is_dir()
