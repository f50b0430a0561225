"""Replaces personal data by stand-ins of the same shape.

Not by placeholders: a student that is trained on those learns to answer with them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kb_distill.core.chunk import Chunk
from kb_distill.core.errors import KBError
from kb_distill.privacy.find import FULL_WIDTH, WORD, Find, Kind, bare, plain
from kb_distill.privacy.stand_ins import stand_in

if TYPE_CHECKING:
    from kb_distill.privacy.names import Names

LEVELS = ("none", "data", "names")
_MAX_WORDS = 12  # of a value that is looked for again
_MIN_REPEATED = 6  # a shorter value would turn up by chance
_MIN_QUOTED = 4  # from a passage, as a PIN is in an answer
_BESIDE = 3  # characters


@dataclass(frozen=True)
class Replacement:
    kind: Kind
    start: int
    original: str
    stand_in: str


class Masker:
    def __init__(
        self, secret: str, level: str = "data", origin: Callable[[Chunk], str] = lambda _: ""
    ) -> None:
        """`origin` gives the text from which a passage was cut, with all that may label it."""
        if level not in LEVELS:
            raise KBError(f"There is no masking level {level!r}. Choose data, names or none.")
        self.level, self._origin = level, origin
        self._secret = secret.encode()
        self._names: Names | None = None

    def mask(self, text: str, keep: str = "", source: str = "", above: str = "") -> str:
        """The text with stand-ins. The same value gets the same stand-in in any text.

        A value that occurs in `keep` is left alone. One that is found in `source` is replaced
        even without the words round it that gave it away, as in a short answer from a passage.
        `above` is what stood before the text and may label it, such as a table's headings.
        """
        pieces, done = [], 0
        for found in self.replacements(text, keep, source, above):
            pieces += [text[done : found.start], found.stand_in]
            done = found.start + len(found.original)
        return "".join(pieces) + text[done:]

    def source(self, passages: Iterable[Chunk]) -> str:
        """The `source` with which to mask them, or anything that is said about them."""
        return "\n\n".join(f"{self._origin(p)}\n\n{p.section or ''}\n{p.text}" for p in passages)

    def stand_ins(self, text: str) -> dict[str, str]:
        """From each stand-in of `mask(text)` to its original, as written and without escapes."""
        pairs = []
        for found in self.replacements(text):
            start, end = found.start, found.start + len(found.original)
            # A house number alone could be any number, so it goes with what stands beside it.
            if found.kind == "address" and end - start < _MIN_QUOTED:
                before, after = text[max(0, start - _BESIDE) : start], text[end : end + _BESIDE]
                pairs += [(before + found.stand_in, before + found.original)] * bool(before)
                pairs += [(found.stand_in + after, found.original + after)] * (
                    len(after) == _BESIDE
                )
            else:
                pairs.append((found.stand_in, found.original))
        return {plain(new)[0]: plain(old)[0] for new, old in pairs} | dict(pairs)

    def replacements(
        self, text: str, keep: str = "", source: str = "", above: str = ""
    ) -> list[Replacement]:
        """What `mask` replaces, in the order of the text."""
        if self.level == "none":
            return []
        view, origins = plain(text)
        finds = self._find(view, plain(above)[0])
        known = _values(view, finds)
        if source:
            source = plain(source)[0]
            known |= _values(source, self._find(source), _MIN_QUOTED)
        # An e-mail address needs no label, and where it was passed over it is a login.
        known = {value: kind for value, kind in known.items() if kind != "email"}
        finds = _disjoint([*finds, *_occurrences(known, view)], len(view))
        if keep and finds:
            keep = plain(keep)[0]
            bodies = {bare(view[slice(*find.body)]): find.kind for find in finds}
            kept = _values(keep, [*_occurrences(bodies, keep), *_find_data(keep)], shortest=1)
            finds = [find for find in finds if bare(view[slice(*find.body)]) not in kept]
        replacements = []
        for find in sorted(finds, key=lambda find: find.span):
            start, end = origins[find.span[0]], origins[find.span[1] - 1] + 1
            body = view[slice(*find.body)]
            if find.kind == "name":
                replaced = self._load_names().stand_in(bare(body))
            else:
                written = list(text[start:end])
                words = WORD.finditer(view, *find.body)
                places = [origins[i] - start for word in words for i in range(*word.span())]
                drawn = stand_in(self._secret, find.kind, body)
                for place, character in zip(places, drawn, strict=True):
                    is_wide = ord(written[place]) > FULL_WIDTH
                    written[place] = chr(ord(character) + FULL_WIDTH * is_wide)
                replaced = "".join(written)
            replacements.append(Replacement(find.kind, start, text[start:end], replaced))
        return replacements

    def _find(self, view: str, above: str = "") -> list[Find]:
        names = self._load_names().find(view) if self.level == "names" else ()
        return _disjoint([*_find_data(view, above), *names], len(view))

    def _load_names(self) -> Names:
        if self._names is None:
            from kb_distill.privacy.names import Names

            self._names = Names(self._secret)
        return self._names


def _find_data(view: str, above: str = "") -> list[Find]:
    # Their patterns take a while to compile, and most questions are answered without masking.
    from kb_distill.privacy.finders import FINDERS

    text, skip = above + view, len(above)
    return [
        Find(find.kind, (start - skip, end - skip), (first - skip, last - skip))
        for finder in FINDERS
        for find in finder(text)
        for (start, end), (first, last) in [(find.span, find.body)]
        if start >= skip and WORD.search(text, first, last)
    ]


def _disjoint(finds: list[Find], length: int) -> list[Find]:
    taken = bytearray(length)
    chosen = []
    for find in finds:
        start, end = find.span
        if taken.find(1, start, end) < 0:
            taken[start:end] = b"\1" * (end - start)
            chosen.append(find)
    return chosen


def _values(view: str, finds: list[Find], shortest: int = _MIN_REPEATED) -> dict[str, Kind]:
    values = ((bare(view[slice(*find.body)]), find.kind) for find in finds)
    return {value: kind for value, kind in values if len(value) >= shortest or kind == "name"}


def _occurrences(values: Mapping[str, Kind], view: str) -> Iterator[Find]:
    """Where the values stand as whole words, whatever separates their parts."""
    if not values:
        return
    openings = {value[:length] for value in values for length in (1, 2, 3)}
    words = list(WORD.finditer(view))
    for index, first in enumerate(words):
        if first[0][:3] not in openings:
            continue
        value, end = "", first.start()
        for word in words[index : index + _MAX_WORDS]:
            if word.start() - end > 2:
                break
            value, end = value + word[0], word.end()
            if value in values and (values[value] != "name" or end - first.start() == len(value)):
                yield Find(values[value], (first.start(), end), (first.start(), end))
