"""What was written about each chunk.

Labellings belong to a labeller (a teacher with its prompts), and only those of the labeller named
in `meta` are read. Trying another teacher thus neither mixes with nor loses the old work. Pairs
that came from people belong to no labeller, and are read with any.
"""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass

from kb_distill.errors import KBError
from kb_distill.store.database import Database

_PEOPLE = ""  # in place of a labeller


@dataclass(frozen=True)
class NewPair:
    kind: str
    question: str
    answer: str
    soft_targets: bytes = b""


@dataclass(frozen=True)
class Pair(NewPair):
    id: int = 0
    chunk: int = 0
    split: str = "train"
    tokenizer: str = ""  # the fingerprint of the tokenizer whose ids the soft targets are
    review: str | None = None  # accepted, edited or rejected


@dataclass(frozen=True)
class Labelling:
    """What became of one chunk. Its pairs all share its split."""

    chunk: int
    tokenizer: str
    split: str
    drops: dict[str, int]
    sample: str  # one of the teacher's replies, as written
    seen: str = ""  # a digest of what the teacher was shown


class PairStore(Database):
    def labellings(self) -> list[Labelling]:
        rows = self._db.execute(
            "SELECT chunk, tokenizer, split, drops, sample, seen FROM labellings"
            " WHERE labeller = ?",
            [self.get("labeller")],
        )
        return [Labelling(c, t, split, json.loads(d), *rest) for c, t, split, d, *rest in rows]

    def put_labelling(self, labelling: Labelling, pairs: Iterable[NewPair]) -> None:
        with self.transaction():
            row = self._open_labelling(labelling, self.get("labeller"))
            for pair in pairs:
                self._insert(row, pair)

    def drop_labellings(self, chunks: Iterable[int]) -> None:
        with self.transaction() as db:
            rows = [(chunk, self.get("labeller")) for chunk in chunks]
            db.executemany("DELETE FROM labellings WHERE chunk = ? AND labeller = ?", rows)

    def add_pair(self, chunk: int, pair: NewPair, *, train: bool) -> int:
        """Stores a pair from people, and returns its id.

        With `train`, its chunk is no longer held out. Otherwise the pair takes the chunk's split.
        """
        with self.transaction() as db:
            query = "SELECT split FROM labellings WHERE chunk = ? AND labeller = ?"
            labelled = db.execute(query, [chunk, self.get("labeller")]).fetchone()
            split = labelled[0] if labelled and not train else "train"
            query = "SELECT id FROM labellings WHERE chunk = ? AND labeller = ?"
            (row,) = db.execute(query, [chunk, _PEOPLE]).fetchone() or [
                self._open_labelling(Labelling(chunk, "", split, {}, ""), _PEOPLE)
            ]
            if train:
                db.execute("UPDATE labellings SET split = 'train' WHERE id = ?", [row])
            return self._insert(row, pair)

    def review_pair(self, pair: int, verdict: str) -> None:
        self._require(pair)
        self._db.execute("UPDATE pairs SET review = ? WHERE id = ?", [verdict, pair])

    def edit_pair(self, pair: int, question: str, answer: str) -> int:
        """Returns the pair's new id: an id always means the same text, and versions list ids."""
        with self.transaction() as db:
            labelling, kind = self._require(pair)
            db.execute("DELETE FROM pairs WHERE id = ?", [pair])
            edited = self._insert(labelling, NewPair(kind, question, answer))
            self.review_pair(edited, "edited")
            return edited

    def pairs(self, *, soft_targets: bool = False, rejected: bool = False) -> list[Pair]:
        """The pairs in use. `soft_targets` loads those too, and `rejected` adds the rejected."""
        with self.transaction(write=False) as db:
            labellers = [self.get("labeller"), _PEOPLE]
            query = "SELECT chunk, split FROM labellings WHERE labeller IN (?, ?)"
            # A chunk's two labellings may disagree. If either is trained on, both are.
            splits = dict(db.execute(f"{query} ORDER BY split = 'train'", labellers))
            rows = db.execute(
                "SELECT kind, question, answer, iif(?, soft_targets, x''), pairs.id, chunk,"
                " tokenizer, review FROM pairs JOIN labellings ON labelling = labellings.id"
                " WHERE labeller IN (?, ?) AND (? OR review IS NOT 'rejected') ORDER BY pairs.id",
                [soft_targets, *labellers, rejected],
            ).fetchall()
        return [
            Pair(kind, question, answer, soft, number, chunk, splits[chunk], tokenizer, review)
            for kind, question, answer, soft, number, chunk, tokenizer, review in rows
        ]

    def standing_pairs(self) -> dict[int, tuple[int, int, str]]:
        """The (document, chunk, split) of each pair that is not rejected, whoever wrote it."""
        rows = self._db.execute(
            "SELECT pairs.id, document, chunk, split FROM pairs"
            " JOIN labellings ON labelling = labellings.id JOIN chunks ON chunk = chunks.id"
            " WHERE review IS NOT 'rejected'"
        )
        return {pair: (document, chunk, split) for pair, document, chunk, split in rows}

    def rewordings(self) -> dict[int, list[str]]:
        """Other ways to put a pair's question, by its id."""
        rows = self._db.execute("SELECT pair, questions FROM rewordings")
        return {pair: json.loads(questions) for pair, questions in rows}

    def put_rewordings(self, rewordings: dict[int, list[str]]) -> None:
        with self.transaction() as db:
            rows = [(json.dumps(questions), pair) for pair, questions in rewordings.items()]
            db.executemany("REPLACE INTO rewordings SELECT id, ? FROM pairs WHERE id = ?", rows)

    def drops(self) -> dict[str, int]:
        """How many of the teacher's drafts were dropped, by reason, commonest first."""
        total: Counter[str] = Counter()
        for labelling in self.labellings():
            total.update(labelling.drops)
        return dict(total.most_common())

    def _open_labelling(self, labelling: Labelling, labeller: str) -> int:
        chunk, tokenizer, split, drops, sample, seen = astuple(labelling)
        row = [chunk, labeller, tokenizer, split, json.dumps(drops), sample, seen]
        query = "INSERT INTO labellings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
        return self._db.execute(query, row).lastrowid or 0

    def _insert(self, labelling: int, pair: NewPair) -> int:
        query = "INSERT INTO pairs VALUES (NULL, ?, ?, ?, ?, ?, NULL)"
        return self._db.execute(query, [labelling, *astuple(pair)]).lastrowid or 0

    def _require(self, pair: int) -> tuple[int, str]:
        row = self._db.execute("SELECT labelling, kind FROM pairs WHERE id = ?", [pair]).fetchone()
        if row is None:
            raise KBError(f"There is no pair {pair}. `kb-distill pairs` lists them.")
        return row
