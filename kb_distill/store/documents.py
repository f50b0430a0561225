"""Documents, their chunks, and the chunks' vectors."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass

from kb_distill.core.chunk import Chunk, PageStart
from kb_distill.store.database import Database
from kb_distill.store.pairs import DETACH
from kb_distill.text.matching import overlap


@dataclass(frozen=True)
class StoredDocument:
    id: int
    path: str  # absolute, with forward slashes
    name: str  # the shortest ending of the path that no other document shares
    sha256: str
    cutting: str  # how it was read and cut; empty if reading it again may give more


@dataclass(frozen=True, kw_only=True)
class StoredChunk(Chunk):
    id: int
    doc: str  # its document's name
    digest: str


def chunk_digest(chunk: Chunk) -> str:
    return hashlib.sha256(json.dumps([chunk.section, chunk.text]).encode()).hexdigest()[:32]


class DocumentStore(Database):
    def documents(self) -> list[StoredDocument]:
        query = "SELECT id, path, sha256, cutting FROM documents ORDER BY path"
        rows = self._db.execute(query).fetchall()
        names = _short_names([row[1] for row in rows])
        return [StoredDocument(number, path, names[path], *rest) for number, path, *rest in rows]

    def move_document(self, old: str, new: str) -> None:
        self._db.execute("UPDATE documents SET path = ? WHERE path = ?", [new, old])

    def put_document(
        self, path: str, sha256: str, chunks: Sequence[Chunk], cutting: str = ""
    ) -> None:
        """Adds or replaces a document. A chunk whose text is unchanged keeps its id and pairs."""
        with self.transaction() as db:
            db.execute("INSERT OR IGNORE INTO documents (path, sha256) VALUES (?, '')", [path])
            (document,) = db.execute("SELECT id FROM documents WHERE path = ?", [path]).fetchone()
            query = "UPDATE documents SET sha256 = ?, cutting = ? WHERE id = ?"
            db.execute(query, [sha256, cutting, document])
            old = defaultdict(list)
            query = "SELECT id, digest FROM chunks WHERE document = ? ORDER BY position DESC"
            for chunk_id, digest in db.execute(query, [document]):
                old[digest].append(chunk_id)
            for position, chunk in enumerate(chunks):
                digest = chunk_digest(chunk)
                pages = json.dumps([astuple(start) for start in chunk.pages])
                layout = json.dumps(chunk.headings), json.dumps(chunk.code)
                if old[digest]:
                    db.execute(
                        "UPDATE chunks SET position = ?, pages = ?, headings = ?, code = ?"
                        " WHERE id = ?",
                        [position, pages, *layout, old[digest].pop()],
                    )
                else:
                    db.execute(
                        "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                        [document, position, chunk.section, chunk.text, pages, digest, *layout],
                    )
            gone = [chunk_id for ids in old.values() for chunk_id in ids]
            self._drop_chunks(document, gone)

    def _drop_chunks(self, document: int, gone: Sequence[int]) -> None:
        """People's pairs are detached first, and corrections stay with the document."""
        rows = [[chunk] for chunk in gone]
        self._db.executemany(f"{DETACH} AND chunk = ?", rows)
        query = "SELECT id, text FROM chunks WHERE document = ?"
        texts = dict(self._db.execute(query, [document])) if gone else {}
        heirs, query = texts.keys() - gone, "SELECT chunk FROM queries WHERE correction IS NOT NULL"
        for chunk in {chunk for (chunk,) in self._db.execute(query)}.intersection(gone):
            heir = max(heirs, key=lambda heir: overlap(texts[heir], texts[chunk]), default=None)
            query = "UPDATE queries SET chunk = ? WHERE chunk = ? AND correction IS NOT NULL"
            self._db.execute(query, [heir, chunk])
        self._db.executemany("DELETE FROM chunks WHERE id = ?", rows)

    def remove_documents(self, documents: Iterable[StoredDocument]) -> None:
        """With all that was made from them. `removed` keeps their paths, for later purges."""
        with self.transaction() as db:
            paths = {document.id: document.path for document in documents}
            db.executemany("DELETE FROM documents WHERE id = ?", [[key] for key in paths])
            db.execute("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM chunks)")
            self.update(removed=self.state.removed | paths)

    def chunks(self) -> list[StoredChunk]:
        """In reading order."""
        with self.transaction(write=False) as db:
            names = {document.id: document.name for document in self.documents()}
            rows = db.execute(
                "SELECT chunks.id, document, section, text, pages, digest, headings, code"
                " FROM chunks"
                " JOIN documents ON document = documents.id ORDER BY path, position"
            ).fetchall()
        return [
            StoredChunk(
                text,
                section,
                tuple(PageStart(*start) for start in json.loads(pages)),
                tuple(json.loads(headings)),
                tuple(map(tuple, json.loads(code))),
                id=chunk_id,
                doc=names[document],
                digest=digest,
            )
            for chunk_id, document, section, text, pages, digest, headings, code in rows
        ]

    def embedded(self, embedder: str) -> frozenset[str]:
        rows = self._db.execute("SELECT digest FROM vectors WHERE embedder = ?", [embedder])
        return frozenset(digest for (digest,) in rows)

    def vectors(self, embedder: str, digests: Iterable[str]) -> Iterator[bytes]:
        query = "SELECT vectors FROM vectors WHERE embedder = ? AND digest = ?"
        return (self._db.execute(query, [embedder, digest]).fetchone()[0] for digest in digests)

    def put_vectors(self, embedder: str, vectors: dict[str, bytes]) -> None:
        with self.transaction() as db:
            rows = [(embedder, *item) for item in vectors.items()]
            db.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def drop_unused_vectors(self, embedder: str) -> None:
        self._db.execute(
            "DELETE FROM vectors WHERE embedder != ? OR digest NOT IN (SELECT digest FROM chunks)",
            [embedder],
        )


def _short_names(paths: Sequence[str]) -> dict[str, str]:
    def endings(path: str) -> list[str]:
        parts = path.split("/")
        return ["/".join(parts[-length:]) for length in range(1, len(parts) + 1)]

    uses = Counter(ending for path in paths for ending in endings(path))
    return {path: next((e for e in endings(path) if uses[e] == 1), path) for path in paths}
