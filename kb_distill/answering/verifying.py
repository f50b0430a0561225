"""Lets a written sentence through only if one passage bears it out, and cites that passage.

Small teachers invent functions, arguments and figures. So every name, number and piece of code in
a sentence must stand in its passage, as must most of its other words. That cannot tell whether
the sentence means what the passage does, which is why each comes with its quote.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from bm25s.stopwords import STOPWORDS_EN_PLUS

from kb_distill.answering.citing import BookUnit, Piece, cite, layout_of
from kb_distill.core.chunk import Chunk
from kb_distill.text.intent import asks_yes_or_no
from kb_distill.text.keywords import terms
from kb_distill.text.language import HAN
from kb_distill.text.matching import contains, key, tokens
from kb_distill.text.sentences import LIST_MARKER
from kb_distill.text.units import Unit, units_of

_LEAST_SHARED = 0.7  # of a sentence's terms

_FENCE = re.compile(r"^[ \t]*(?:```|~~~).*$", re.MULTILINE)
_REFERENCE = re.compile(r" ?(?<![\w\])])\[\d{1,2}(?:, ?\d{1,2})*\](?=[.,;]|[ \t]*$| [A-Z])", re.M)
_VERDICT = re.compile(r"(?i)(?:yes|no)(?:[,.!] *|$)")
_NUMBER_WORD = (
    r"zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|hundreds?|thousands?"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|[mb]illions?|dozens?|half|twice"
)
_COMPUTING = r"command|package|function|option|argument|parameter|tool|program|utility|module"
_WORD = rf"[^\s{HAN}`，。；：、（）“”]"
_LITERALS = [
    re.compile(source)
    for source in (
        r"`([^`\n]+)`",
        r"(?m)^ *[$>#] (.+)",  # a line at a prompt
        r"[\"“]([^\"”\n]+)[\"”]",
        r"(\w[\w.]*\((?!s\))[^()\n]*\))",  # a call, with its arguments
        rf"({_WORD}*\w[-_/.:=@]\w{_WORD}*)",  # a path, an address, a compound
        rf"(?i)\b({_NUMBER_WORD})\b|([零二两三四五六七八九十百千万亿]+)",
        r"(?<![\w.])(\d[\d.,]*\d|\d) ?(?:%|°|(?=[A-Za-z]))",
        rf"(?i)\b(?:run|type|execute|called|named) (\w+)|\b(\w+) (?:{_COMPUTING})\b",
    )
]
_QUANTITY = re.compile(r"(?<![\w.])[-+]?\d[\d.,]* ?(?:°?[A-Za-zμµ]{1,3}|%)(?![\w'])")
_NAME = re.compile(rf"[^\W\d_{HAN}][^\W{HAN}]*(?:['’]t)?")
# Words that may open a sentence, or stand beside "command", without naming anything.
_OPENERS = (
    "yes use using run type execute first next finally second third however also alternatively "
    "otherwise instead additionally therefore thus note make try open go see check set add "
    "select choose press click enter install start stop ensure follow look one many several "
    "unlike whereas although since though without like according example another every following "
    "either usually generally typically simply still within please step new appropriate"
)
_PLAIN_WORDS = {*_OPENERS.split(), *STOPWORDS_EN_PLUS} - {"haven", "don", "won", "ma"}
_PLAIN = frozenset(terms(_OPENERS))


class Verifier:
    """Listens to a writer, and passes on each sentence as soon as the next has begun."""

    def __init__(
        self,
        question: str,
        passages: Sequence[Sequence[BookUnit]],
        emit: Callable[[Piece], None],
    ) -> None:
        self.pieces: list[Piece] = []
        self.withheld = 0
        self._question, self._passages, self._emit = question, passages, emit
        self._done = 0  # characters that have been judged
        self._said: set[str] = set()
        self._held: list[Piece] = []  # a lead-in or a bare yes waits for what it opens

    def __call__(self, text: str, finished: bool) -> bool:
        # The citations are ours to give. What has been judged is never read again.
        rest = _REFERENCE.sub("", text)[self._done :]
        units, start = units_of([Chunk(rest, None)]), 0
        # Until the next has a word, it might yet be this one's code or the rest of its item.
        growing = 0 if finished else 1 if units and len(units[-1].text.split()) > 1 else 2
        for unit in units[: max(len(units) - growing, 0)]:
            if key(unit.text) in self._said:
                return False  # it has begun to repeat itself
            self._said.add(key(unit.text))
            self._judge(unit, start)
            self._done += unit.spans[-1].end - start
            start = unit.spans[-1].end
        return True

    def _judge(self, unit: Unit[Chunk], start: int) -> None:
        """The white space before the unit begins at `start`."""
        marker = LIST_MARKER.match(unit.text)
        sentence = unit.text[marker.end() if marker else 0 :]
        if verdict := _VERDICT.match(sentence):
            sentence = sentence[verdict.end() :]
            if not asks_yes_or_no(self._question):
                if not sentence:
                    return
                start = unit.spans[-1].end - len(sentence) - (verdict[0][-1] == " ")
        if unit.kind == "prose" and self._held and self._held[-1].text.endswith((":", "：")):
            self._held = []  # all that it introduced was left out
        opens = not sentence or unit.leads_in
        support = supporting_units(sentence, self._question, self._passages, opens)
        if support is None:
            self.withheld += 1
            return
        citations = cite(support)
        for span in unit.spans:
            self._held.append(Piece(span.chunk.text[start : span.end], layout_of(span), citations))
            start = span.end
        if not opens:
            for piece in self._held:
                shown = piece.text if self.pieces else piece.text.lstrip()
                self.pieces.append(Piece(shown, piece.layout, piece.citations or citations))
                self._emit(self.pieces[-1])
            self._held = []


def supporting_units(
    sentence: str, question: str, passages: Sequence[Sequence[BookUnit]], opens: bool = False
) -> list[BookUnit] | None:
    """The fewest units of one passage that bear the sentence out, or None if no passage does.

    A sentence that only `opens` what follows, such as a lead-in, needs no more than its literals.
    """
    literals = set(_literals(sentence))
    own = set(terms(_FENCE.sub("", sentence))) - _PLAIN
    asked = set(terms(question))
    found = []
    for units in passages:
        heading = "\n".join(units[0].chunk.headings or [units[0].chunk.section or ""])
        holds = {u: {literal for literal in literals if contains(u.text, literal)} for u in units}
        shares = {unit: own & set(terms(unit.text)) for unit in units}
        missing = {literal for literal in literals if not contains(heading, literal)}
        if missing - set().union(*holds.values()) or _loses_a_wildcard(sentence, units):
            continue
        wanted, chosen = set(own), set[BookUnit]()
        while len(chosen) < len(units):
            best = max(units, key=lambda u: (len(holds[u] & missing), len(shares[u] & wanted)))
            if not missing and len(shares[best] & wanted) < (2 if chosen else 1):
                break
            chosen.add(best)
            missing, wanted = missing - holds[best], wanted - shares[best]
        strange = wanted - asked - set(terms(heading))
        if opens or (chosen and len(strange) <= (1 - _LEAST_SHARED) * len(own)):
            found.append((len(wanted), [unit for unit in units if unit in chosen]))
    return min(found, key=lambda item: item[0])[1] if found else None


def _literals(sentence: str) -> Iterator[str]:
    """The names, numbers and code in a sentence. A line of a listing must stand there whole."""
    for span in (span for unit in units_of([Chunk(sentence, None)]) for span in unit.spans):
        if span.kind == "code":
            yield from filter(str.strip, _FENCE.sub("", span.text).split("\n"))
            continue
        text = span.text
        yield from (text[token.start : token.end] for token in tokens(text) if token.exact)
        yield from (match[0] for match in _QUANTITY.finditer(text) if terms(match[0]))
        marked = [m[m.lastindex or 0] for pattern in _LITERALS for m in pattern.finditer(text)]
        yield from (literal for literal in marked if not _is_plain(literal))
        foreign = bool(re.search(f"[{HAN}]", text))  # where any word in Latin letters is a name
        for word in _NAME.finditer(text):
            opens = not re.search(r"[\w,] *$", text[: word.start()])
            usual = word[0].islower() or word[0] == "I" or (opens and _is_plain(word[0]))
            if foreign or not usual:
                yield word[0]


def _loses_a_wildcard(sentence: str, units: Sequence[BookUnit]) -> bool:
    """Each token of `rm old-` stands in `rm old-*`, but it is another command."""
    there = {word for unit in units for word in _shell_words(unit.text)}
    own = (word for word in _shell_words(sentence) - there if not word.isalnum())
    return any({f"{word}*", f"*{word}"} & there for word in own)


def _shell_words(text: str) -> set[str]:
    return {word.rstrip(".,;:") for word in re.findall(_WORD + "+", re.sub("[\"'()]", " ", text))}


def _is_plain(word: str) -> bool:
    return (word.islower() or word.istitle()) and word.lower() in _PLAIN_WORDS
