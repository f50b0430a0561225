"""Chooses the units that answer a question, from the models' scores and the book's layout."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise, takewhile

from kb_distill.answering.choosing import Reading, supporting_sentence
from kb_distill.answering.citing import BookUnit, Piece, quoted, with_main
from kb_distill.answering.marking import Marks
from kb_distill.retrieval.search import Hit
from kb_distill.store import StoredChunk
from kb_distill.text.intent import Wants
from kb_distill.text.keywords import terms
from kb_distill.text.matching import find, is_yes_or_no
from kb_distill.text.units import count_words, units_of

Scores = dict[BookUnit, float]

_PASSAGES, _MAX_GAP = 4, 6.0  # that are rated; the gap is in a hit's score
_LONGEST_LIST, _LONGEST_STEPS = 200, 400  # words that one unit brings with it
_BRIDGE = 12  # words. Between two units, one such as "Instead, do:" is never left out
_DESCRIBES = 6  # words; a shorter unit is a label or a "See also"
_SURE = 6.0  # relevance
_EACH_PART = 0.7  # of the words, where a question has several parts


@dataclass(frozen=True)
class Selection:
    """A unit's score is the sum of its features, each times its weight here."""

    relevance: float = 0.03  # the reranker's, of the unit under its heading
    # The same again, less its passage's best, for an item, a row, or a section's first sentence
    # in another paragraph. Unlike a neighbouring sentence, these are no context.
    apart: float = 0.15
    gap: float = -0.39  # of its passage behind the best
    top: float = 0.7  # it is in the best passage, as far as the reranker is sure of that
    code: float = 0.3
    shared: float = 0.4  # the share of the question's terms that it has
    follows: float = 0.4  # the best unit of its passage, over the distance; for steps only
    carried: float = -0.9  # the most that a sentence falls below the unit before it
    opens: float = 0.9  # its section; this lets it in, and raises the bar for no other
    # How far behind the best a unit may be, and how many words a reply may have.
    reach: float = 0.5
    words: float = 80
    reach_of_steps: float = 0.95
    words_of_steps: float = 110
    least_words: float = 39  # of prose, since an error message alone only repeats the question


SELECTION = Selection()


class Extractor:
    """`parts` has the hits of each part of a question, and `sides` those of things compared."""

    def __init__(
        self,
        parts: Mapping[str, Sequence[Hit]],
        sides: Mapping[str, Sequence[Hit]],
        *,
        wants: Wants,
        selection: Selection,
    ) -> None:
        self._steps, self._list, self._selection = wants == "steps", wants == "list", selection
        self._closed = wants == "yes or no"
        self._all = _units_around([h for hits in (*parts.values(), *sides.values()) for h in hits])
        self._next = {a: b for a, b in pairwise(self._all) if _one_section(a.chunk, b.chunk)}
        self._opening = set(self._all) - set(self._next.values())
        self._parts = {query: self._score(query, hits) for query, hits in parts.items()}
        self._sides = {query: self._score(query, hits) for query, hits in sides.items()}
        self.asked = {**parts, **sides}

    def marked(self, marks: Mapping[str, Marks], weight: float) -> Extractor:
        """One in which a unit gains `weight` times the student's highest mark for it."""

        def with_marks(query: str, scores: Scores) -> Scores:
            own = marks.get(query, {})
            return {unit: score + weight * _mark(unit, own) for unit, score in scores.items()}

        other = copy(self)
        other._parts = {query: with_marks(query, own) for query, own in self._parts.items()}
        other._sides = {query: with_marks(query, own) for query, own in self._sides.items()}
        return other

    def extract(self, hint: Reading | None = None) -> list[Piece]:
        """`hint` is a model's unsure answer, whose sentence is then among those given."""
        selection = self._selection
        words = selection.words_of_steps if self._steps else selection.words
        reach = selection.reach_of_steps if self._steps else selection.reach
        chosen = self._choose(words, reach, self._holding(hint) if hint and hint.sound else [])
        units = self._in_order(chosen)
        kept = [unit for unit in units if self._closed or not self._answers_its_heading(unit)]
        return quoted(kept or units, chosen)

    def units(self, words: int) -> list[BookUnit]:
        """A longer extract, for the teacher to write from."""
        return self._in_order(self._choose(words, float("inf"), []))

    def around(self, reading: Reading) -> list[Piece]:
        """A phrase's own sentence, or the reason for a yes or no."""
        if is_yes_or_no(reading.answer):
            return self.extract(reading)
        chosen = {needed for unit in self._holding(reading) for needed in self._with_context(unit)}
        pieces = quoted([unit for unit in self._all if unit in chosen])
        return with_main(pieces, reading.hit.chunk, _place_of(reading)[0])

    def _answers_its_heading(self, unit: BookUnit) -> bool:
        """A FAQ's bare "No." would be read as the answer to the user's question."""
        return unit in self._opening and is_yes_or_no(unit.text)

    def _holding(self, reading: Reading) -> list[BookUnit]:
        (start, end), chunk = _place_of(reading), reading.hit.chunk
        own = [unit for unit in self._all if any(span.chunk == chunk for span in unit.spans)]
        return [
            unit
            for unit in own
            if any(s.chunk == chunk and s.start < end and start < s.end for s in unit.spans)
        ] or own[:1]

    def _score(self, query: str, hits: Sequence[Hit]) -> Scores:
        weight, asked, own = self._selection, set(terms(query)), Scores()
        for hit in hits[:_PASSAGES]:
            gap = hits[0].score - hit.score
            units = [u for u in self._all if any(span.chunk == hit.chunk for span in u.spans)]
            if gap > _MAX_GAP or not (units := [unit for unit in units if unit not in own]):
                continue
            relevance = list(hit.rate(list(map(_titled, units))))
            best = relevance.index(max(relevance))
            for index, unit in enumerate(units):
                listed, behind = unit.kind in ("item", "table"), index - best
                far = unit in self._opening and not _one_paragraph(unit, units[best])
                own[unit] = (
                    weight.relevance * relevance[index]
                    + weight.apart * (listed or far) * (relevance[index] - relevance[best])
                    + weight.gap * gap
                    + weight.top * (hit is hits[0]) * min(max(hit.relevance / _SURE, 0), 1)
                    + weight.code * _has_code(unit)
                    + weight.shared * len(asked & set(terms(unit.text))) / max(len(asked), 1)
                    + weight.follows * (self._steps and behind > 0 and not listed) / max(behind, 1)
                )
        return own

    def _carried(self, own: Scores) -> Scores:
        """A sentence is never far behind the unit before it."""
        scores = dict(own)
        for before, unit in self._next.items():
            if before in own and unit.kind == "prose":
                carried = own[before] + self._selection.carried * (0.3 if unit.antecedent else 1)
                scores[unit] = max(own.get(unit, carried), carried)
        return scores

    def _choose(self, words: float, reach: float, first: Sequence[BookUnit]) -> Scores:
        """Each unit that is chosen, with the score of the one that brought it."""
        chosen: Scores = {}
        shares = self._parts or self._sides
        words *= _EACH_PART if len(shares) > 1 else 1
        for scores in map(self._carried, shares.values()):
            chosen = self._answer(scores, words, reach, first) | chosen
        for scores in map(self._carried, self._sides.values() if self._parts else ()):
            best = max(scores, key=lambda unit: (unit.words >= _DESCRIBES, scores[unit]))
            chosen = dict.fromkeys(self._with_context(best), min(chosen.values())) | chosen
        return chosen

    def _answer(
        self, scores: Scores, words: float, reach: float, first: Sequence[BookUnit]
    ) -> Scores:
        best = max(scores, key=scores.__getitem__)
        opens = self._selection.opens
        ranks = {unit: score + opens * (unit in self._opening) for unit, score in scores.items()}
        chosen = {needed: scores[best] for unit in first for needed in self._with_context(unit)}
        chosen = dict.fromkeys(self._with_context(best), scores[best]) | chosen
        ranked = sorted(ranks, key=lambda unit: -ranks[unit])
        for unit in ranked:
            more = dict.fromkeys(self._with_context(unit), scores[unit]) | chosen
            if ranks[unit] >= scores[best] - reach and _length(more) <= words:
                chosen = more
        # Too short a reply reads on, and past its section's end turns to the next passage.
        following = takewhile(
            lambda unit: _one_section(best.chunk, unit.chunk),
            self._all[self._all.index(best) + 1 :],
        )
        elsewhere = (unit for unit in ranked if not _one_section(best.chunk, unit.chunk))
        for unit in [*following, *islice(elsewhere, 0 if _has_code(best) else 1)]:
            prose = (span.text for one in chosen for span in one.spans if span.kind != "code")
            if sum(map(count_words, prose)) >= self._selection.least_words:
                break
            chosen = (
                dict.fromkeys(self._with_context(unit), scores.get(unit, scores[best])) | chosen
            )
        for before, unit in self._next.items():
            between = before in chosen and self._next.get(unit) in chosen
            room = max(words - _length(chosen), _BRIDGE)
            if between and unit.kind == "prose" and unit.words <= room:
                chosen.setdefault(unit, chosen[before])
        return chosen

    def _with_context(self, unit: BookUnit) -> Iterator[BookUnit]:
        """The unit, what it cannot be read without, and what it introduces."""
        # Asked for a list, one item would pass for all of it.
        items = (unit.lead if self._list and unit.lead else unit).introduces
        most = _LONGEST_STEPS if any(item.steps for item in items) else _LONGEST_LIST
        lengths = accumulate(item.words for item in items)
        introduced = items[: max(sum(length <= most for length in lengths), 1)]
        whole = self._steps and _length(unit.steps) <= _LONGEST_STEPS
        for needed in (unit, unit.antecedent, *introduced, *(unit.steps if whole else ())):
            while needed:
                yield needed
                needed = needed.lead

    def _in_order(self, chosen: Scores) -> list[BookUnit]:
        """The book's. Documents have none among themselves, so the best comes first."""
        docs = [unit.chunk.doc for unit in sorted(chosen, key=lambda unit: -chosen[unit])]
        units = (unit for unit in self._all if unit in chosen)
        return sorted(units, key=lambda unit: docs.index(unit.chunk.doc))


def _units_around(hits: Sequence[Hit]) -> list[BookUnit]:
    """Those of the hits and of their neighbours in the same section, in the book's order."""
    chunks = {place: chunk for hit in hits for place, chunk in hit.around.items()}
    chunks |= {hit.place: hit.chunk for hit in hits}
    runs: list[list[StoredChunk]] = []
    for place, chunk in sorted(chunks.items()):
        if place - 1 in chunks and _one_section(chunks[place - 1], chunk):
            runs[-1].append(chunk)
        else:
            runs.append([chunk])
    found = {hit.chunk for hit in hits}
    return [unit for run in runs if found.intersection(run) for unit in units_of(run)]


def _one_section(one: StoredChunk, other: StoredChunk) -> bool:
    return (one.doc, one.headings) == (other.doc, other.headings)


def _one_paragraph(one: BookUnit, other: BookUnit) -> bool:
    first, second = sorted((one.spans[0].start, other.spans[0].start))
    return one.chunk == other.chunk and "\n\n" not in one.chunk.text[first:second]


def _titled(unit: BookUnit) -> str:
    """A row means little without its header, and a sentence often leans on its heading."""
    header = unit.lead.text if unit.lead and unit.lead.kind == "table" else ""
    heading = (unit.chunk.section or "").rpartition(" > ")[2]
    return "\n".join(filter(None, [heading, header, unit.text]))


def _mark(unit: BookUnit, marks: Marks) -> float:
    return max(
        (
            mark.probability
            for span in unit.spans
            for mark in marks.get(span.chunk, ())
            if span.start < mark.end and mark.start < span.end
        ),
        default=0.0,
    )


def _has_code(unit: BookUnit) -> bool:
    return any(span.kind == "code" for span in unit.spans)


def _length(units: Iterable[BookUnit]) -> int:
    return sum(unit.words for unit in units)


def _place_of(reading: Reading) -> tuple[int, int]:
    """Where the answer stands in its chunk, or else the sentence that supports it."""
    hit = reading.hit
    start, end = hit.sentences[supporting_sentence(reading.answer, hit)].span
    places = [] if is_yes_or_no(reading.answer) else find(hit.chunk.text, reading.answer)
    return next(((a, b) for a, b in places if a < end and start < b), (start, end))
