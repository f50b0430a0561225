"""Finds dates of birth. Only a label tells them from other dates."""

import re
from collections.abc import Iterator

from kb_distill.privacy.columns import cells_under
from kb_distill.privacy.find import ALNUM, LETTER, Find
from kb_distill.privacy.labels import follows, label

_DAY = r"[0-3]?\d(?:st|nd|rd|th|er)?"
_MONTH = (
    r"(?:jan|ene|f[eé][bv]|m[aä]r|a[pvb]r|ma[iy]|jui?[nl]|a[ug][go]|aoû|se[pt]|o[ck]t|nov|d[eéi][cz])"
    rf"[{LETTER}]{{0,7}}\.?"
)
# Whoever was born earlier is history, and a book about them should keep its dates.
_YEAR = r"(?:19[2-9]\d|20\d\d)"
_DATE = re.compile(
    rf"(?<![{ALNUM}])(?:{_YEAR} ?[-./年] ?\d\d? ?[-./月] ?\d\d?"
    rf"|\d\d?[-./] ?\d\d?[-./] ?(?:{_YEAR}|\d\d)"
    rf"|{_DAY}(?:\.?\s| of | de |-){_MONTH}(?:(?:,?\s| de |-){_YEAR}|-\d\d|(?!\.?,?\s\d))"
    rf"|{_MONTH}\s{_DAY}(?:,?\s{_YEAR}|(?!,?\s\d))"
    rf"|{_YEAR}[01]\d[0-3]\d|[0-3]\d[0-3]\d{_YEAR})(?![{ALNUM}])(?<!\.)",
    re.IGNORECASE | re.ASCII,
)
_LABEL = label("birth")
_LABEL_AFTER = re.compile(r"日?(?:出生|生[，。于])| (?:in \w+ )?geboren")


def find_births(text: str) -> Iterator[Find]:
    for cell in cells_under("birth", text):
        yield from (Find("birth", d.span(), d.span()) for d in _DATE.finditer(text, *cell.span))
    for date in _DATE.finditer(text):
        if follows(_LABEL, text, date.start()) or _LABEL_AFTER.match(text, date.end()):
            yield Find("birth", date.span(), date.span())
