"""Finds the numbers of payment cards, bank accounts and identity documents."""

import re
from collections.abc import Callable, Iterator

from stdnum import iban, luhn
from stdnum.br import cpf
from stdnum.es import dni, nie
from stdnum.fr import nir
from stdnum.it import codicefiscale
from stdnum.kr import rrn

from kb_distill.privacy.columns import cells_under
from kb_distill.privacy.find import ALNUM, Find, bare
from kb_distill.privacy.labels import follows, label
from kb_distill.privacy.numbers import END, START, is_round, is_something_else

_GAP = r"(?: {1,2}|-|\n)"
# Each is tried in turn, since a security code or a year may follow the sixteenth digit.
_CARDS = [
    re.compile(rf"(?=\d{{4}}){START}(?=({digits}){END})", re.ASCII)
    for digits in (
        rf"(?:\d{{4}}{_GAP}){{4}}\d{{3}}|\d{{13,19}}|\d{{6}} \d{{10,13}}",
        rf"(?:\d{{4}}{_GAP}){{3}}\d{{3,4}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}|(?:\d{{4}}\.){{3}}\d{{4}}",
    )
]
_ISSUED = re.compile(
    r"(?:4\d|5[0-8]|2[2-7]|35|6\d)\d{14}|62\d{15,17}|(?:3[47]\d|3[0689])\d{12}|(?:95|60)\d{17}"
)
_CARD_LABEL = label("card")

_BIRTH = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
# Numbers whose shape is enough, or whose shape and check digits are.
_SHAPES: dict[str, Callable[[str], bool]] = {
    rf"[1-8]\d{{5}}[ -]?(?:19|20)\d\d ?{_BIRTH}[ -]?\d{{3}}[\dXx]": bool,  # China
    r"[A-Z]{1,2}\d{6} ?\([\dA](?=\))": bool,  # Hong Kong
    r"[A-Z][12]\d{8}": bool,  # Taiwan
    r"(?!000)\d{3}-(?!00)\d\d-(?!0000)\d{4}": bool,  # United States
    r"[A-CEGHJ-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]": bool,  # United Kingdom
    r"\d{3}\.\d{3}\.\d{3}-\d\d": cpf.is_valid,
    r"\d{8}-?[A-Z]": dni.is_valid,
    r"[XYZ]-?\d{7}-?[A-Z]": nie.is_valid,
    r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d": nir.is_valid,
    r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]": codicefiscale.is_valid,
    rf"\d\d{_BIRTH}-[1-4]\d{{6}}": rrn.is_valid,
}
_SHAPE = re.compile(
    rf"(?=[A-Z\d]){START}(?:{'|'.join(f'({shape})' for shape in _SHAPES)}){END}", re.ASCII
)
_CHECKS = list(_SHAPES.values())
_IBAN = re.compile(rf"[A-Z]{{2}}(?<![{ALNUM}]..)[0-9]{{2}}(?: ?[A-Z0-9]){{11,30}}")

_ANY_ID = re.compile(
    rf"(?=[A-Z\d]){START}"
    rf"(?:[A-Z]{{0,3}}(?=(?:[ -]?\d){{6}})\d{{1,18}}(?:[ -]\d{{2,8}}){{0,4}}[A-Zx]?"
    rf"|(?=(?:[A-Z]{{0,5}}\d){{4}})[A-Z\d]{{7,30}}){END}",
    re.ASCII,
)
_ID_LABEL = label("id")
_IN_CELL = re.compile(r"(?=(?:[A-Za-z ./-]{0,6}[0-9]){4})[A-Za-z0-9]+(?:[ ./-][A-Z0-9]+(?![a-z]))*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[-./]\d\d?[-./]\d{4}|(?:19|20)\d\d-(?:19|20)\d\d")


def find_ids(text: str) -> Iterator[Find]:
    for match in _SHAPE.finditer(text):
        if _CHECKS[(match.lastindex or 1) - 1](match[0]) and not is_something_else(
            text, *match.span()
        ):
            yield Find("id", match.span(), match.span())
    for match in _IBAN.finditer(text):
        for word in re.finditer(r"\S+", match[0]):
            if word.end() >= 15 and iban.is_valid(match[0][: word.end()], check_country=False):
                end = match.start() + word.end()
                yield Find("id", (match.start(), end), (match.start() + 2, end))
    for cell in cells_under("id", text):
        for match in _IN_CELL.finditer(text, *cell.span):
            if len(bare(match[0])) >= 6 and not _DATE.fullmatch(match[0]):
                yield Find("id", match.span(), match.span())
    for match in _ANY_ID.finditer(text):
        if follows(_ID_LABEL, text, match.start()) and not _DATE.fullmatch(match[0]):
            yield Find("id", match.span(), match.span())


def find_cards(text: str) -> Iterator[Find]:
    unchecked = []
    in_cells = {cell.start for cell in cells_under("card", text)}
    for writing in _CARDS:
        for match in writing.finditer(text):
            span, digits = match.span(1), bare(match[1])
            find = Find("card", span, span)
            labelled = span[0] in in_cells or follows(_CARD_LABEL, text, span[0])
            if _ISSUED.fullmatch(digits) and luhn.is_valid(digits):
                if labelled or not (is_round(match[1]) or is_something_else(text, *span)):
                    yield find
            elif labelled:
                unchecked.append(find)
    yield from unchecked
