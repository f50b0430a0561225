"""The book's own divisions (documents, chapters, sections), and the one that a person names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from kb_distill.store import StoredChunk
from kb_distill.text.keywords import terms

_KINDS = r"chapter|ch\.?|section|part|appendix|lesson|unit|§"
_WORDS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_NUMBER = rf"\d+(?:\.\d+)*|[ivxl]+|[a-z](?:\.\d+)*|{'|'.join(_WORDS)}"
_CHINESE = r"第 ?(?P<han>[\d一二三四五六七八九十]+) ?[章节回]"
_NAMED = re.compile(rf"(?i)(?:\b|(?=§))(?P<kind>{_KINDS}) ?(?P<number>{_NUMBER})\b|{_CHINESE}")
_BARE = re.compile(r"(?P<number>\d{1,3}(?:\.\d+)*|[A-Z](?:\.\d+)+|[IVXL]+(?=\.))[.:)]?(?:\s|$)")
_NTH = re.compile(rf"(?i)\b({'|'.join(_ORDINALS)}|\d+(?=st|nd|rd|th))\w* (chapter|section|part)")
_A_PART = re.compile(r"(?i)\b(?:chapter|section|part)\b|章|节")
_THE_BOOK = frozenset(
    terms(
        "book manual handbook guide document documentation doc faq text pdf file paper whole entire"
        " everything please chapter section part 这本书 本书 这份文档 全书 内容 主要内容 一下 的"
    )
)


@dataclass(frozen=True, eq=False)
class Division:
    title: str
    chunks: Sequence[StoredChunk]
    depth: int  # 0 for all the documents, 1 for one of them, and one more for each heading


def divide(division: Division) -> list[Division]:
    """Its parts, at the first level that has several. Text before the first has no title."""
    while len(parts := _children(division)) == 1 and parts[0].title:
        division = parts[0]
    return parts


def is_numbered(division: Division) -> bool:
    found = _number_of(division.title)
    return bool(found and found[1][0].isdigit())


def find_division(topic: str, book: Sequence[StoredChunk]) -> Division | None:
    """By its number or its title. With no topic, it is the whole book."""
    whole = Division("", book, 0)
    topic = _NTH.sub(lambda m: f"{m[2]} {_value(m[1])}", topic)
    wanted = set(terms(_NAMED.sub("", topic))) - _THE_BOOK
    if named := _NAMED.search(topic):
        return _by_number(*_label(named), wanted, whole)
    if not wanted:  # unless "the handbook" is one file of several
        said = re.findall(r"\w+", topic.lower())
        return next(
            (d for d in _children(whole) if PurePosixPath(d.title).stem.lower() in said), whole
        )

    def likeness(title: str) -> float:
        own = set(terms(_BARE.sub("", _NAMED.sub("", title), 1))) - _THE_BOOK
        shared = len(own & wanted)
        # "The chapter on kernels" names a division loosely. "Kernels" alone may be just a topic.
        enough = shared >= 2 / 3 * max(len(wanted), 0 if _A_PART.search(topic) else len(own))
        return 2 * shared / (len(own) + len(wanted)) if enough else 0.0

    scored = [(max(map(likeness, _titles(d))), len(d.chunks), d) for d in _below(whole)]
    score, _, best = max(scored, key=lambda item: item[:2])
    return best if score else None


def names_a_number(topic: str) -> bool:
    return bool(_NAMED.search(topic) or _NTH.search(topic))


def _by_number(kind: str, number: str, words: set[str], whole: Division) -> Division | None:
    """Of several, that which is called the same, in a document that the other words name."""
    ranked: dict[tuple[int, bool, int], list[Division]] = {}
    for division in _below(whole):
        own_kind, own = _number_of(division.title) or ("", "")
        if division.depth > 1 and own == number and (own_kind in ("", kind) or kind == "se"):
            in_named = len(words & set(terms(division.chunks[0].doc)))
            ranked.setdefault((in_named, own_kind == kind, -division.depth), []).append(division)
    if not ranked:
        return None
    first, *others = ranked[max(ranked)]
    return Division("", [c for d in [first, *others] for c in d.chunks], 0) if others else first


def _children(division: Division) -> list[Division]:
    def title(chunk: StoredChunk) -> str:
        return "".join((chunk.doc, *chunk.headings)[division.depth : division.depth + 1])

    parts = groupby(division.chunks, title)
    return [Division(name, list(chunks), division.depth + 1) for name, chunks in parts]


def _below(division: Division) -> Iterator[Division]:
    for child in _children(division):
        if child.title:
            yield child
            yield from _below(child)


def _titles(division: Division) -> list[str]:
    """A document also goes by its file's name, and by the heading on its title page."""
    if division.depth > 1:
        return [division.title]
    first, *rest = _children(division)
    fronts = not is_numbered(first) and (first.chunks[0].page == 1 or any(map(is_numbered, rest)))
    name = PurePosixPath(division.title)
    return [name.name, name.stem.replace("_", " "), first.title * fronts]


def _number_of(title: str) -> tuple[str, str] | None:
    if named := _NAMED.match(title):
        return _label(named)
    return ("", _value(bare["number"])) if (bare := _BARE.match(title)) else None


def _label(named: re.Match[str]) -> tuple[str, str]:
    """The kind's first two letters, and the number in digits."""
    if named["han"]:
        return "se" if named[0].endswith("节") else "ch", _value(named["han"])
    kind = named["kind"].lower().replace("§", "se")[:2]
    return kind, named["number"].lower() if kind == "ap" else _value(named["number"])


def _value(number: str) -> str:
    number = number.lower()
    for words in (_WORDS, _ORDINALS):
        if number in words:
            return str(words.index(number) + 1)
    if re.fullmatch("[ivxl]+", number):
        values = [{"i": 1, "v": 5, "x": 10, "l": 50}[letter] for letter in number]
        return str(sum(-v if v < max(values[i:]) else v for i, v in enumerate(values)))
    if han := re.fullmatch("(?:([二三四五六七八九])?(十))?([一二三四五六七八九])?", number):
        tens, ones = ("零一二三四五六七八九".find(digit or "零") for digit in (han[1], han[3]))
        return str((tens or bool(han[2])) * 10 + ones)
    return number
