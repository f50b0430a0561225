"""The SQLite file that holds a knowledge base's documents, chunks, vectors and pairs."""

import hashlib
import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from kb_distill.documents.chunk import Chunk, PageStart
from kb_distill.errors import KBError

FORMAT_VERSION = 1
FILE_NAME = "kb.sqlite"

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL UNIQUE, sha256 TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
    position INTEGER NOT NULL, section TEXT, text TEXT NOT NULL, pages TEXT NOT NULL,
    digest TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS chunks_by_document ON chunks (document, position);
CREATE TABLE IF NOT EXISTS vectors (
    embedder TEXT, digest TEXT, vectors BLOB NOT NULL, PRIMARY KEY (embedder, digest));
CREATE TABLE IF NOT EXISTS labellings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chunk INTEGER NOT NULL REFERENCES chunks ON DELETE CASCADE,
    labeller TEXT NOT NULL, tokenizer TEXT NOT NULL, split TEXT NOT NULL, drops TEXT NOT NULL,
    sample TEXT NOT NULL, UNIQUE (chunk, labeller));
CREATE TABLE IF NOT EXISTS pairs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    labelling INTEGER NOT NULL REFERENCES labellings ON DELETE CASCADE,
    kind TEXT NOT NULL, question TEXT NOT NULL, answer TEXT NOT NULL, soft_targets BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS pairs_by_labelling ON pairs (labelling);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True, kw_only=True)
class StoredChunk(Chunk):
    id: int
    doc: str  # the shortest ending of the path that no other document shares
    digest: str


@dataclass(frozen=True)
class NewPair:
    kind: str
    question: str
    answer: str
    soft_targets: bytes


@dataclass(frozen=True)
class Pair(NewPair):
    id: int
    chunk: int
    split: str
    tokenizer: str  # the fingerprint of the tokenizer whose ids the soft targets are


@dataclass(frozen=True)
class Labelling:
    """What became of one chunk. Its pairs all share its split."""

    chunk: int
    tokenizer: str
    split: str
    drops: dict[str, int]
    sample: str  # one of the teacher's replies, as written


def chunk_digest(chunk: Chunk) -> str:
    return hashlib.sha256(json.dumps([chunk.section, chunk.text]).encode()).hexdigest()[:32]


class Store:
    """Each method that writes is one transaction.

    Labellings belong to a labeller (a teacher with its prompts), and only those of the labeller
    named in `meta` are read. Trying another teacher thus neither mixes with nor loses the old work.
    """

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        path = folder / FILE_NAME
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise KBError(
                f"There is no knowledge base in {folder}. "
                "Run `kb-distill ingest PATH` first, or point --kb at an existing one."
            )
        self._db = sqlite3.connect(path, timeout=30)
        self._db.execute("PRAGMA foreign_keys = ON")
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            self.close()
            raise KBError(f"{folder} was written by a newer kb-distill. Upgrade to open it.")
        if version == 0:
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def get(self, key: str) -> Any:
        row = self._db.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else None

    def set(self, **values: Any) -> None:
        with self._db:
            rows = [(key, json.dumps(value)) for key, value in values.items()]
            self._db.executemany("REPLACE INTO meta VALUES (?, ?)", rows)

    def documents(self) -> dict[str, str]:
        """The SHA-256 of each document's file, by its path."""
        return dict(self._db.execute("SELECT path, sha256 FROM documents"))

    def move_document(self, old: str, new: str) -> None:
        with self._db:
            self._db.execute("UPDATE documents SET path = ? WHERE path = ?", [new, old])

    def put_document(self, path: str, sha256: str, chunks: Sequence[Chunk]) -> None:
        """Adds or replaces a document. A chunk whose text is unchanged keeps its id and pairs."""
        with self._db as db:
            db.execute("INSERT OR IGNORE INTO documents VALUES (NULL, ?, '')", [path])
            db.execute("UPDATE documents SET sha256 = ? WHERE path = ?", [sha256, path])
            (document,) = db.execute("SELECT id FROM documents WHERE path = ?", [path]).fetchone()
            old = defaultdict(list)
            query = "SELECT id, digest FROM chunks WHERE document = ? ORDER BY position DESC"
            for chunk_id, digest in db.execute(query, [document]):
                old[digest].append(chunk_id)
            for position, chunk in enumerate(chunks):
                digest = chunk_digest(chunk)
                pages = json.dumps([astuple(start) for start in chunk.pages])
                if old[digest]:
                    db.execute(
                        "UPDATE chunks SET position = ?, pages = ? WHERE id = ?",
                        [position, pages, old[digest].pop()],
                    )
                else:
                    db.execute(
                        "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                        [document, position, chunk.section, chunk.text, pages, digest],
                    )
            gone = [[chunk_id] for ids in old.values() for chunk_id in ids]
            db.executemany("DELETE FROM chunks WHERE id = ?", gone)

    def chunks(self) -> list[StoredChunk]:
        """In reading order."""
        rows = self._db.execute(
            "SELECT chunks.id, path, section, text, pages, digest FROM chunks"
            " JOIN documents ON document = documents.id ORDER BY path, position"
        ).fetchall()
        names = _short_names({row[1] for row in rows})
        return [
            StoredChunk(
                text,
                section,
                tuple(PageStart(*start) for start in json.loads(pages)),
                id=chunk_id,
                doc=names[path],
                digest=digest,
            )
            for chunk_id, path, section, text, pages, digest in rows
        ]

    def embedded(self, embedder: str) -> frozenset[str]:
        rows = self._db.execute("SELECT digest FROM vectors WHERE embedder = ?", [embedder])
        return frozenset(digest for (digest,) in rows)

    def vectors(self, embedder: str) -> dict[str, bytes]:
        """By chunk digest."""
        query = "SELECT digest, vectors FROM vectors WHERE embedder = ?"
        return dict(self._db.execute(query, [embedder]))

    def put_vectors(self, embedder: str, vectors: dict[str, bytes]) -> None:
        with self._db:
            rows = [(embedder, *item) for item in vectors.items()]
            self._db.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def drop_unused_vectors(self, embedder: str) -> None:
        with self._db:
            self._db.execute(
                "DELETE FROM vectors WHERE embedder != ?"
                " OR digest NOT IN (SELECT digest FROM chunks)",
                [embedder],
            )

    def labellings(self) -> list[Labelling]:
        rows = self._db.execute(
            "SELECT chunk, tokenizer, split, drops, sample FROM labellings WHERE labeller = ?",
            [self.get("labeller")],
        )
        return [Labelling(c, t, split, json.loads(d), sample) for c, t, split, d, sample in rows]

    def put_labelling(self, labelling: Labelling, pairs: Iterable[NewPair]) -> None:
        with self._db as db:
            chunk, tokenizer, split, drops, sample = astuple(labelling)
            row = db.execute(
                "INSERT INTO labellings VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                [chunk, self.get("labeller"), tokenizer, split, json.dumps(drops), sample],
            ).lastrowid
            rows = [(row, *astuple(pair)) for pair in pairs]
            db.executemany("INSERT INTO pairs VALUES (NULL, ?, ?, ?, ?, ?)", rows)

    def pairs(self) -> list[Pair]:
        rows = self._db.execute(
            "SELECT kind, question, answer, soft_targets, pairs.id, chunk, split, tokenizer"
            " FROM pairs JOIN labellings ON labelling = labellings.id"
            " WHERE labeller = ? ORDER BY pairs.id",
            [self.get("labeller")],
        )
        return [Pair(*row) for row in rows]

    def drops(self) -> dict[str, int]:
        """How many of the teacher's drafts were dropped, by reason, commonest first."""
        total: Counter[str] = Counter()
        for labelling in self.labellings():
            total.update(labelling.drops)
        return dict(total.most_common())


def _short_names(paths: set[str]) -> dict[str, str]:
    def endings(path: str) -> list[str]:
        parts = path.split("/")
        return ["/".join(parts[-length:]) for length in range(1, len(parts) + 1)]

    uses = Counter(ending for path in paths for ending in endings(path))
    return {path: next((e for e in endings(path) if uses[e] == 1), path) for path in paths}
