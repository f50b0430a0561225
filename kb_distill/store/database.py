"""Opens the SQLite file, brings it up to the current format, and keeps its state."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from kb_distill.core.errors import KBError
from kb_distill.store.schema import FILE_NAME, FORMAT_VERSION, migrate
from kb_distill.store.state import State


class Database:
    def __init__(self, folder: Path, *, create: bool = False) -> None:
        path = folder / FILE_NAME
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise KBError(
                f"There is no knowledge base in {folder}. "
                "Run `kb-distill ingest PATH` first, or point --kb at an existing one."
            )
        self.folder = folder
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None)
        if self._format() > FORMAT_VERSION:
            self.close()
            raise KBError(f"{folder} was written by a newer kb-distill. Upgrade to open it.")
        if self._format() < FORMAT_VERSION:
            self._migrate(path)
        self._db.execute("PRAGMA foreign_keys = ON")
        self._db.execute("PRAGMA secure_delete = ON")  # removed text leaves the file

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """Writes inside it happen together or not at all, and reads see one state."""
        if self._db.in_transaction:
            yield self._db
            return
        self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with self._db:
            yield self._db

    @property
    def state(self) -> State:
        rows = {key: json.loads(value) for key, value in self._db.execute("SELECT * FROM meta")}
        return msgspec.convert(rows, State, str_keys=True)

    def update(self, **changes: Any) -> None:
        """Sets fields of the state. One of the wrong name or type is refused."""
        with self.transaction() as db:
            state = msgspec.to_builtins(replace(self.state, **changes), str_keys=True)
            msgspec.convert(state, State, str_keys=True)
            rows = [(key, json.dumps(state[key])) for key in changes]
            db.executemany("REPLACE INTO meta VALUES (?, ?)", rows)

    def _format(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self, path: Path) -> None:
        if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            # A read-only knowledge base can still be asked, through a copy.
            with closing(self._db) as stored:
                self._db = sqlite3.connect(":memory:", isolation_level=None)
                stored.backup(self._db)
        with self.transaction() as db:
            # Asked again, since another process may have migrated while this one waited.
            migrate(db, self.folder, self._format())
