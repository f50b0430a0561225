"""Reads AsciiDoc. Pandoc has no preprocessor, so conditions and attributes are settled first."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from kb_distill.core.progress import listed
from kb_distill.documents.formats import require_within_limit
from kb_distill.documents.pandoc import Source, read_pandoc_html
from kb_distill.documents.parts import Reading, not_followed

_CONDITION = re.compile(r"(ifdef|ifndef|ifeval|endif)::([^\s\[]*)\[(.*)\]")
_COMPARISON = re.compile(r"(.{1,200}?)(==|!=|<=|>=|<|>)(.+)")
_OPERATORS = {"==": "eq", "!=": "ne", "<=": "le", ">=": "ge", "<": "lt", ">": "gt"}
_INCLUDE = re.compile(r"include::([^\[]+)\[.*\]")
_ENTRY = re.compile(r":(!?)(\w[\w-]*)(!?):(?:\s+(.*))?")
_REFERENCE = re.compile(r"(?<!\\)\{(\w[\w-]*)\}")
_VERBATIM = re.compile(r"-{4,}|\.{4,}|\+{4,}|/{4,}|```\w*")
_COMPOUND = re.compile(r"={4,}|\*{4,}|_{4,}|--|[|,:]={3,}")
_BLOCK_SETTINGS = re.compile(r"\[.*\]")
_TABLE_SETTING = re.compile(r'\b(?:cols|format|separator)=(?:"[^"]*"|[^,\]]*)')
_TITLE = re.compile(r"(={1,6}|#{1,6}) +(\S.*)")
_BEFORE_TITLE = re.compile(r"\[(?!source|listing|literal).*\]|\W*")
_UNDERLINES = "=-~^+"
_MAX_VALUE = 2000  # attributes that repeat each other would otherwise grow without end


@dataclass
class _Preprocessor:
    path: Path
    attributes: dict[str, str] = field(
        default_factory=lambda: {"backend": "html5", "backend-html5": "", "basebackend-html": ""}
    )
    included: list[str] = field(default_factory=list)
    unmet: list[str] = field(default_factory=list)  # conditions that cost some text
    _added: int = 0

    def in_force(self, text: str) -> Iterator[tuple[int, str]]:
        """Each line with its number. It is lazy, since a condition tests the attributes so far."""
        depth, failed_at, failed = 0, 0, ""
        for number, line in enumerate(map(str.rstrip, text.split("\n")), 1):
            if condition := _CONDITION.fullmatch(line):
                kind, names, inside = condition.groups()
                if kind == "endif":
                    depth = max(0, depth - 1)
                    failed_at = failed_at if failed_at <= depth else 0
                elif kind == "ifeval" or not inside:
                    depth += 1
                    if not failed_at and not self._holds(kind, names, inside):
                        # Another file may set what this one only tests.
                        failed_at, failed = depth, f"line {number}" * (kind != "ifndef")
                elif not failed_at and self._holds(kind, names, inside):
                    yield number, inside
            elif failed_at:
                if failed and line[:1].isalpha():
                    self.unmet.append(failed)
                    failed = ""
            elif include := _INCLUDE.fullmatch(line):
                self.included.append(self.expanded(include[1]))
            else:
                yield number, line

    def blocks(self, text: str) -> list[tuple[int, str]]:
        """What stands between blank lines, outside any delimited block."""
        blocks: list[tuple[int, list[str]]] = [(1, [])]
        opened: list[str] = []
        lines = self.in_force(text)
        for number, line in lines:
            kept = blocks[-1][1]
            last = kept[-1] if kept else ""
            if not line and not opened:
                blocks.append((number + 1, []))
            elif _is_underline(line, kept) and not opened:
                kept[-1] = _title(_UNDERLINES.index(line[0]) + 1, last)
            elif (title := _TITLE.fullmatch(line)) and not opened and _BEFORE_TITLE.fullmatch(last):
                kept.append(_title(len(title[1]), self.expanded(title[2])))
            elif last.startswith("[comment"):
                kept.pop()
                _until(line if line == "--" or _VERBATIM.fullmatch(line) else "", lines)
                kept.append("")
            elif _VERBATIM.fullmatch(line):
                end = "```" if line.startswith("`") else line
                body = _until(end, lines)
                if not line.startswith("/"):
                    substitutes = any("attributes" in above for above in kept[-2:])
                    kept += [line, *(map(self.expanded, body) if substitutes else body), end]
            elif entry := _ENTRY.fullmatch(line):
                self._set(entry, lines)
            elif not re.match("//(?!/)", line):
                if _COMPOUND.fullmatch(line):
                    if line[0] in "|,:" and opened[-1:] != [line]:
                        kept.append(_table_settings(kept))
                    opened = opened[:-1] if opened[-1:] == [line] else [*opened[-50:], line]
                kept.append(line if line.startswith(" ") else self.expanded(line))
        return [(number, "\n".join(kept) + "\n\n") for number, kept in blocks if kept]

    def expanded(self, text: str) -> str:
        def value(reference: re.Match[str]) -> str:
            found = self.attributes.get(reference[1].lower(), reference[0])
            self._added += len(found)
            require_within_limit(self.path, self._added)
            return found

        return _REFERENCE.sub(value, text)

    def _set(self, entry: re.Match[str], lines: Iterator[tuple[int, str]]) -> None:
        pieces = [entry[4] or ""]
        while pieces[-1].endswith(" \\"):
            pieces[-1:] = [pieces[-1][:-1], next(lines, (0, ""))[1].strip()]
        if entry[1] or entry[3]:
            self.attributes.pop(entry[2].lower(), None)
        else:
            self.attributes[entry[2].lower()] = self.expanded("".join(pieces))[:_MAX_VALUE]

    def _holds(self, kind: str, names: str, test: str) -> bool:
        if kind != "ifeval":
            known = [name in self.attributes for name in re.split("[,+]", names.lower())]
            return (all(known) if "+" in names else any(known)) == (kind == "ifdef")
        if not (found := _COMPARISON.fullmatch(test)):
            return False
        compare = getattr(operator, _OPERATORS[found[2]])
        left, right = (self.expanded(side).strip(" \"'") for side in (found[1], found[3]))
        try:
            return bool(compare(float(left), float(right)))
        except ValueError:
            return found[2] in ("==", "!=") and compare(left, right)


def read_asciidoc(text: str, path: Path) -> Reading:
    # Keys and signatures share the extension `.asc`.
    if text.lstrip().startswith("-----BEGIN PGP"):
        return Reading([])
    preprocessor = _Preprocessor(path)
    source = Source(path, "asciidoc", preprocessor.blocks(text), _offset_of)
    parts = read_pandoc_html(source.convert()[0], path)
    warnings = source.warnings() + not_followed(path, preprocessor.included)
    if preprocessor.unmet:
        warnings.append(
            f"{path} has text under a condition that it does not meet, which was left out: "
            f"{listed(preprocessor.unmet)}. Ingest the built HTML to include it."
        )
    return Reading(parts, warnings)


def _until(end: str, lines: Iterator[tuple[int, str]]) -> list[str]:
    return list(takewhile(end.__ne__, (line for _, line in lines)))


def _is_underline(line: str, above: list[str]) -> bool:
    """Of a title in the older, two-line form."""
    return (
        0 < len(above) < 4
        and len(line) > 1
        and line[0] in _UNDERLINES
        and not line.strip(line[0])
        and abs(len(line) - len(above[-1])) < 2
        and above[-1][:1].isalnum()
        and all(map(_BLOCK_SETTINGS.fullmatch, above[:-1]))
    )


def _title(marks: int, text: str) -> str:
    """One level down, since pandoc knows the top level only on a file's first line."""
    return f"{'=' * min(6, marks + 1)} {text}"


def _table_settings(above: list[str]) -> str:
    """Takes the settings off the lines above a table, and writes them as pandoc needs them.

    It takes a last row for a footer, which no cell may span into, and `cols=3` for one column.
    """
    given = [line for line in above[-3:] if _BLOCK_SETTINGS.fullmatch(line)]
    above[-3:] = [line for line in above[-3:] if line not in given]
    found = _TABLE_SETTING.findall(",".join(given))
    settings = ",".join(["%nofooter", *found])
    return "[{}]".format(re.sub(r'cols="?(\d+)"?(?=,\D|$)', r'cols="\1*"', settings))


def _offset_of(text: str, message: str) -> int | None:
    return int(found[1]) if (found := re.search(r" char (\d+)$", message, re.M)) else None
