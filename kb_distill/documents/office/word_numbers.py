"""Counts a Word document's numbered paragraphs as Word does.

anydoc counts each list on its own, and in Latin numerals only. In Word, the lists of one
definition share their count, which is how "Restart at 1" and "Continue numbering" are saved.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from kb_distill.documents.office.numerals import numeral
from kb_distill.documents.office.package import Element, Package, attribute, is_on
from kb_distill.documents.office.word_styles import Properties, Styles


@dataclass
class _List:
    definition: str | None
    levels: dict[int, Element]
    starts: dict[int, int] = field(default_factory=dict)  # where it overrides its definition's
    used: set[int] = field(default_factory=set)

    def setting(self, level: int, name: str) -> Element | None:
        return self.levels[level].find(f".//{{*}}{name}") if level in self.levels else None

    def start(self, level: int) -> int:
        return self.starts.get(level, _integer(attribute(self.setting(level, "start")), 1))


class Numbers:
    def __init__(self, package: Package, styles: Styles) -> None:
        self._lists: dict[str | None, _List] = {}
        self._counts: dict[str | None, dict[int, int]] = defaultdict(dict)
        for root in package.named("numbering").values():
            definitions = {
                attribute(d, "abstractNumId"): d for d in root.iterfind("{*}abstractNum")
            }
            lists = {attribute(entry, "numId"): entry for entry in root.iterfind("{*}num")}
            uses = {key: attribute(entry.find("{*}abstractNumId")) for key, entry in lists.items()}
            for key, entry in lists.items():
                used = uses[key]
                if used in definitions and (
                    link := attribute(definitions[used].find("{*}numStyleLink"))
                ):
                    used = uses.get(attribute(styles.inherited(link, "pPr").get("numId")))
                if used in definitions:
                    self._lists[key] = _list(used, definitions[used], entry)

    def next_label(self, paragraph: Properties) -> str:
        """Counts the paragraph. Its label is empty if it has a bullet or no number."""
        found = self._lists.get(attribute(paragraph.get("numId")))
        if found is None:
            return ""
        style = attribute(paragraph.get("pStyle"))
        bound = (
            n for n in found.levels if style and attribute(found.setting(n, "pStyle")) == style
        )
        level = min(8, _integer(attribute(paragraph.get("ilvl")), next(bound, 0)))
        counts = self._count(found, level)
        if attribute(found.setting(level, "numFmt")) == "bullet":
            return ""

        def number(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            legal = is_on(found.setting(level, "isLgl"))
            kind = attribute(found.setting(at, "numFmt")) or "decimal"
            return numeral(counts.get(at, 0), "decimal" if legal and "Zero" not in kind else kind)

        pattern = (attribute(found.setting(level, "lvlText")) or "")[:100]
        return re.sub(r"%([1-9])", number, pattern).strip()

    def _count(self, found: _List, level: int) -> dict[int, int]:
        counts = self._counts[found.definition]
        for at in range(level + 1):
            if at in found.starts and at not in found.used:
                counts.pop(at, None)
            found.used.add(at)
            counts[at] = counts[at] + (at == level) if at in counts else found.start(at)
        for deeper in [at for at in counts if at > level]:
            if level < _integer(attribute(found.setting(deeper, "lvlRestart")), deeper):
                del counts[deeper]
        return counts


def _list(key: str | None, definition: Element, entry: Element) -> _List:
    levels = [*definition.iterfind("{*}lvl"), *entry.iterfind("{*}lvlOverride/{*}lvl")]
    starts = {
        _integer(attribute(start.getparent(), "ilvl"), 0): _integer(attribute(start), 1)
        for start in entry.iterfind("{*}lvlOverride/{*}startOverride")
    }
    by_number = {min(8, _integer(attribute(level, "ilvl"), 0)): level for level in levels}
    return _List(key, by_number, starts)


def _integer(text: str | None, default: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else default
