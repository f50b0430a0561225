"""What was written about each chunk.

Labellings belong to a labeller (a teacher with its prompts), and only those of the labeller named
in `meta` are read. Trying another teacher thus neither mixes with nor loses the old work. Pairs
that people wrote or edited belong to no labeller, and are read with any.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass

from kb_distill.core.errors import KBError
from kb_distill.store.database import Database

ROUND = 20  # requests for a chunk, when there is time. They are written together.
_CLOSED_BOOK_ROUNDS = 3  # with no passage to read, a fact that has no pair is never known
ASKED = "asked"  # the kind of a pair whose question someone put to the server
# The kinds of pair whose answer is whole sentences of the book, as an extract's is.
POSED = ("task", "reason", "symptom", "comparison", "keywords")
# Another chunk than a pair's own, and the teacher's probability that it does not answer, if asked.
LookAlike = tuple[int, float | None]
_PEOPLE = ""  # in place of a labeller
# A rejection also stands against another teacher's identical pair, until that is accepted.
_STANDS = (
    "iif(review IS NULL, (question, answer) NOT IN"
    " (SELECT question, answer FROM pairs WHERE review = 'rejected'), review != 'rejected')"
)
# Sets aside the pairs that people wrote or judged, before their labelling goes.
DETACH = (
    "INSERT INTO detached SELECT NULL, document, kind, question, answer, review, text FROM pairs"
    " JOIN labellings ON labelling = labellings.id JOIN chunks ON chunk = chunks.id"
    " WHERE (labeller = '' OR review IS NOT NULL)"
)


@dataclass(frozen=True)
class NewPair:
    kind: str
    question: str
    answer: str
    soft_targets: bytes = b""

    @property
    def is_phrase(self) -> bool:
        return self.kind not in POSED


@dataclass(frozen=True)
class Pair(NewPair):
    id: int = 0
    chunk: int = 0
    split: str = "train"
    tokenizer: str = ""  # the fingerprint of the tokenizer whose ids the soft targets are
    review: str | None = None  # accepted, edited or rejected
    by_people: bool = False


@dataclass(frozen=True)
class Labelling:
    """What became of one chunk. Its pairs all share its split."""

    chunk: int
    tokenizer: str
    split: str
    drops: dict[str, int]
    sample: str  # one of the teacher's replies, as written
    seen: str = ""  # a digest of what the teacher was shown
    requests: int = 0  # that it was given time for


class PairStore(Database):
    def labellings(self) -> list[Labelling]:
        rows = self._db.execute(
            "SELECT chunk, tokenizer, split, drops, sample, seen, requests FROM labellings"
            " WHERE labeller = ?",
            [self.state.labeller],
        )
        return [Labelling(c, t, split, json.loads(d), *rest) for c, t, split, d, *rest in rows]

    def put_labelling(self, labelling: Labelling, pairs: Iterable[NewPair]) -> None:
        """Adds to the chunk's labelling, if it has one."""
        with self.transaction() as db:
            row, drops = self._labelling(labelling, self.state.labeller or "")
            db.execute(
                "UPDATE labellings SET drops = ?, requests = requests + ?,"
                " split = iif(id IN (SELECT labelling FROM pairs), split, ?) WHERE id = ?",
                [
                    json.dumps(drops + Counter(labelling.drops)),
                    labelling.requests,
                    labelling.split,
                    row,
                ],
            )
            for pair in pairs:
                self._insert(row, pair)

    def drop_labellings(self, chunks: Iterable[int]) -> None:
        with self.transaction() as db:
            rows = [(chunk, self.state.labeller) for chunk in chunks]
            db.executemany(f"{DETACH} AND chunk = ? AND labeller = ?", rows)
            db.executemany("DELETE FROM labellings WHERE chunk = ? AND labeller = ?", rows)

    def add_pair(self, chunk: int, pair: NewPair, *, train: bool) -> int:
        """Stores a pair from people, and returns its id.

        With `train`, its chunk is no longer held out. Otherwise the pair takes the chunk's split.
        """
        with self.transaction() as db:
            query = "SELECT split FROM labellings WHERE chunk = ? AND labeller = ?"
            labelled = db.execute(query, [chunk, self.state.labeller]).fetchone()
            split = labelled[0] if labelled and not train else "train"
            row, _ = self._labelling(Labelling(chunk, "", split, {}, ""), _PEOPLE)
            if train:
                db.execute("UPDATE labellings SET split = 'train' WHERE id = ?", [row])
            return self._insert(row, pair)

    def review_pair(self, pair: int, verdict: str) -> None:
        """Someone else's question is deleted when it is rejected."""
        _, kind = self._require(pair)
        if (kind, verdict) == (ASKED, "rejected"):
            self._db.execute("DELETE FROM pairs WHERE id = ?", [pair])
        else:
            self._db.execute("UPDATE pairs SET review = ? WHERE id = ?", [verdict, pair])

    def edit_pair(self, pair: int, question: str, answer: str) -> int:
        """Returns the pair's new id: an id always means the same text, and versions list ids."""
        with self.transaction() as db:
            chunk, kind = self._require(pair)
            db.execute("DELETE FROM pairs WHERE id = ?", [pair])
            edited = self.add_pair(chunk, NewPair(kind, question, answer), train=False)
            self.review_pair(edited, "edited")
            return edited

    def pairs(self, *, soft_targets: bool = False, rejected: bool = False) -> list[Pair]:
        """The pairs in use. `soft_targets` loads those too, and `rejected` adds the rejected."""
        with self.transaction(write=False) as db:
            labellers = [self.state.labeller, _PEOPLE]
            query = "SELECT chunk, split FROM labellings WHERE labeller IN (?, ?)"
            # A chunk's two labellings may disagree. If either is trained on, both are.
            splits = dict(db.execute(f"{query} ORDER BY split = 'train'", labellers))
            rows = db.execute(
                "SELECT kind, question, answer, iif(?, soft_targets, x''), pairs.id, chunk,"
                " tokenizer, review, labeller = '' FROM pairs"
                " JOIN labellings ON labelling = labellings.id WHERE labeller IN (?, ?)"
                f" AND (? OR {_STANDS}) ORDER BY pairs.id",
                [soft_targets, *labellers, rejected],
            ).fetchall()
        return [
            Pair(
                kind,
                question,
                answer,
                soft,
                number,
                chunk,
                splits[chunk],
                tokenizer,
                review,
                bool(own),
            )
            for kind, question, answer, soft, number, chunk, tokenizer, review, own in rows
        ]

    def standing_pairs(self) -> dict[int, tuple[int, int, str]]:
        """The (document, chunk, split) of each pair that is not rejected, whoever wrote it."""
        rows = self._db.execute(
            "SELECT pairs.id, document, chunk, split FROM pairs"
            " JOIN labellings ON labelling = labellings.id JOIN chunks ON chunk = chunks.id"
            f" WHERE {_STANDS}"
        )
        return {pair: (document, chunk, split) for pair, document, chunk, split in rows}

    def requests_due(self) -> dict[int, int]:
        """For each chunk, how many more requests the teacher should be given, if any."""
        most = ROUND * (_CLOSED_BOOK_ROUNDS if self.state.closed_book else 1)
        done = {labelling.chunk: labelling.requests for labelling in self.labellings()}
        chunks = [chunk for (chunk,) in self._db.execute("SELECT id FROM chunks")]
        return {chunk: due for chunk in chunks if (due := most - done.get(chunk, 0)) > 0}

    def judged_questions(self) -> list[str]:
        """Those of every pair that people have passed a verdict on, whoever wrote it."""
        query = "SELECT question FROM {} WHERE review IS NOT NULL".format
        return [row[0] for row in self._db.execute(f"{query('pairs')} UNION {query('detached')}")]

    def detached_pairs(self) -> list[tuple[int, int, NewPair, str | None, str]]:
        """(id, document, pair, review, passage) of each whose chunk or labelling has gone."""
        rows = self._db.execute("SELECT * FROM detached")
        return [
            (number, doc, NewPair(kind, q, a), review, text)
            for number, doc, kind, q, a, review, text in rows
        ]

    def drop_detached(self, number: int) -> None:
        self._db.execute("DELETE FROM detached WHERE id = ?", [number])

    def rewordings(self) -> dict[int, list[str]]:
        """Other ways to put a pair's question, by its id."""
        rows = self._db.execute("SELECT pair, questions FROM rewordings")
        return {pair: json.loads(questions) for pair, questions in rows}

    def put_rewordings(self, rewordings: dict[int, list[str]]) -> None:
        with self.transaction() as db:
            rows = [(json.dumps(questions), pair) for pair, questions in rewordings.items()]
            db.executemany("REPLACE INTO rewordings SELECT id, ? FROM pairs WHERE id = ?", rows)

    def look_alikes(self) -> dict[int, LookAlike]:
        """By the pair's id."""
        rows = self._db.execute("SELECT pair, chunk, silent FROM look_alikes ORDER BY pair")
        return {pair: (chunk, silent) for pair, chunk, silent in rows}

    def put_look_alikes(self, look_alikes: Mapping[int, LookAlike]) -> None:
        """A pair that a reviewer has deleted meanwhile is passed over."""
        with self.transaction() as db:
            rows = [(*found, pair) for pair, found in look_alikes.items()]
            db.executemany("REPLACE INTO look_alikes SELECT id, ?, ? FROM pairs WHERE id = ?", rows)

    def drops(self) -> dict[str, int]:
        """How many of the teacher's drafts were dropped, by reason, commonest first."""
        total: Counter[str] = Counter()
        for labelling in self.labellings():
            total.update(labelling.drops)
        return dict(total.most_common())

    def _labelling(self, new: Labelling, labeller: str) -> tuple[int, Counter[str]]:
        """The id and drops of the chunk's labelling, which starts empty if there was none."""
        query = "SELECT id, drops FROM labellings WHERE chunk = ? AND labeller = ?"
        if found := self._db.execute(query, [new.chunk, labeller]).fetchone():
            return found[0], Counter(json.loads(found[1]))
        row = [new.chunk, labeller, new.tokenizer, new.split, new.sample, new.seen]
        query = "INSERT INTO labellings VALUES (NULL, ?, ?, ?, ?, '{}', ?, ?, 0)"
        return self._db.execute(query, row).lastrowid or 0, Counter()

    def _insert(self, labelling: int, pair: NewPair) -> int:
        query = "INSERT INTO pairs VALUES (NULL, ?, ?, ?, ?, ?, NULL)"
        return self._db.execute(query, [labelling, *astuple(pair)]).lastrowid or 0

    def _require(self, pair: int) -> tuple[int, str]:
        query = (
            "SELECT chunk, kind FROM pairs JOIN labellings l ON labelling = l.id WHERE pairs.id = ?"
        )
        row = self._db.execute(query, [pair]).fetchone()
        if row is None:
            raise KBError(f"There is no pair {pair}. `kb-distill pairs` lists them.")
        return row
