"""Takes a verdict back exactly, with the soft targets and the split that it changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kb_distill.core.errors import KBError
from kb_distill.store import Store

_LABELLINGS = "SELECT id FROM labellings WHERE chunk = :chunk"
# Parents come before the rows that refer to them.
_ROWS = {
    "labellings": "chunk = :chunk",
    "pairs": f"labelling IN ({_LABELLINGS})",
    "rewordings": f"pair IN (SELECT id FROM pairs WHERE labelling IN ({_LABELLINGS}))",
    "queries": "id = :query",
}


class Undo:
    """Covers the pairs of one chunk, and one logged question."""

    def __init__(self, chunk: int | None, query: str | None = None) -> None:
        self._scope = {"chunk": chunk, "query": query}

    @contextmanager
    def recording(self, store: Store) -> Iterator[None]:
        with store.transaction():
            self._index, self._before = store.index_digest(), self._rows(store)
            yield
            self._after = self._rows(store)

    def apply(self, store: Store) -> None:
        with store.transaction() as db:
            # A deleted question must not come back once its passage has been removed.
            if (store.index_digest(), self._rows(store)) != (self._index, self._after):
                raise KBError(
                    "The documents or this passage's pairs have changed since that verdict. "
                    "Undo any later verdict on the passage first."
                )
            for table, condition in reversed(_ROWS.items()):
                db.execute(f"DELETE FROM {table} WHERE {condition}", self._scope)
            for table, rows in self._before.items():
                for row in rows:
                    db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def _rows(self, store: Store) -> dict[str, list[Any]]:
        with store.transaction(write=False) as db:
            return {
                table: db.execute(
                    f"SELECT * FROM {table} WHERE {condition} ORDER BY 1", self._scope
                ).fetchall()
                for table, condition in _ROWS.items()
            }
