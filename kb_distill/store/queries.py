"""The server's log of questions. A row goes when the chunk that answered it does."""

import hashlib
from dataclasses import astuple, dataclass, fields

from kb_distill.store.database import Database


@dataclass(frozen=True)
class Query:
    id: str
    time: float  # since the epoch
    question: str
    answer: str | None
    chunk: int | None
    route: str  # the one asked for
    answered_by: str
    escalated: bool
    confidence: float
    seconds: float
    version: str | None
    student_confidence: float | None = None  # also when the teacher then answered
    distance: float | None = None  # from the documents, in deviations of the pairs' questions
    follow_up: bool = False  # whether the question was completed from earlier ones
    trial: str | None = None
    visitor: str | None = None  # a pseudonym that holds within one trial
    sampled: bool = True  # if not, it is here for its feedback, and would bias a rate
    helpful: bool | None = None
    correction: str | None = None
    settled: str | None = None  # adopted or passed by an ingest; accepted or rejected by an admin
    form: str | None = None  # of the reply


_COLUMNS = ", ".join(field.name for field in fields(Query))
_JUDGED = "(coalesce(settled, '') IN ('accepted', 'rejected'))"


class QueryStore(Database):
    def log_query(self, query: Query) -> None:
        """Does nothing if it is logged already, or if its chunk has since been removed."""
        values = astuple(query)
        self._db.execute(
            f"INSERT OR IGNORE INTO queries ({_COLUMNS}) SELECT {', '.join('?' * len(values))}"
            " WHERE ? IS NULL OR ? IN (SELECT id FROM chunks)",
            [*values, query.chunk, query.chunk],
        )

    def query(self, query: str) -> Query | None:
        return next(iter(self._queries("id = ?", query)), None)

    def recent_queries(self, limit: int) -> list[Query]:
        """The sampled questions of the `auto` route, newest first."""
        return self._queries("sampled AND route = 'auto' ORDER BY time DESC LIMIT ?", limit)

    def trial_queries(self, trial: str) -> list[Query]:
        return self._queries("trial = ?", trial)

    def unsettled_teacher_answers(self) -> list[Query]:
        """The phrases that the teacher gave because no student could, oldest first."""
        return self._queries(
            "settled IS NULL AND route = 'auto' AND answered_by = 'teacher' AND form = 'phrase'"
            " ORDER BY time"
        )

    def drop_query(self, query: str) -> None:
        self._db.execute("DELETE FROM queries WHERE id = ?", [query])

    def faulted_queries(self) -> list[Query]:
        return self._queries("NOT helpful")

    def open_corrections(self) -> list[Query]:
        return self._queries(f"correction IS NOT NULL AND NOT {_JUDGED} ORDER BY time")

    def rate_query(self, query: str, helpful: bool, correction: str | None) -> None:
        """A correction is always up for review, and only a thumbs up withdraws it."""
        self._db.execute(
            "UPDATE queries SET helpful = :helpful,"
            " correction = iif(:helpful, NULL, coalesce(:correction, correction)),"
            f" settled = iif(:correction IS NOT NULL AND {_JUDGED}, NULL, settled) WHERE id = :id",
            {"helpful": helpful, "correction": correction, "id": query},
        )

    def settle_query(self, query: str, outcome: str) -> None:
        self._db.execute("UPDATE queries SET settled = ? WHERE id = ?", [outcome, query])

    def expire_queries(self, before: float, most: int) -> None:
        """Deletes those older than `before`, and all but the newest `most`."""
        self._db.execute(
            "DELETE FROM queries WHERE time < ?"
            " OR time <= (SELECT time FROM queries ORDER BY time DESC LIMIT 1 OFFSET ?)",
            [before, most],
        )

    def chunk_text(self, chunk: int | None) -> str:
        row = self._db.execute("SELECT text FROM chunks WHERE id = ?", [chunk]).fetchone()
        return row[0] if row else ""

    def index_digest(self) -> str:
        """Changes whenever a search might, and is cheap enough to ask before every question."""
        with self.transaction(write=False) as db:
            state = [
                db.execute("SELECT * FROM documents").fetchall(),
                # An id is never used twice, so any new or lost chunk shows in these.
                db.execute("SELECT count(*), max(id) FROM chunks").fetchone(),
                self.state.embedder,
                self.state.reranker,
            ]
        return hashlib.sha256(repr(state).encode()).hexdigest()

    def _queries(self, condition: str, *values: object) -> list[Query]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM queries WHERE {condition}", values)
        return [Query(*row) for row in rows]
