"""Finds postal addresses: a street with a house number, a flat, a post box and a postcode.

The town stays, as does the word for "street", so that a stand-in still reads as an address.
"""

import re
from collections.abc import Iterator

from kb_distill.privacy.columns import cells_under
from kb_distill.privacy.find import ALNUM, LETTER, Find

_NAME = rf"[A-ZÀ-ÖØ-Þ][{LETTER}'’-]{{0,24}}"
_HOUSE = r"\d{1,5}(?:[-/]\d{1,4})?[A-Za-z]?"
_STREET = (
    "Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Boulevard|Blvd|Terrace|Crescent|Parkway|Pkwy|Mews|Quay"
)
# "2 Hard Drive" and "1982 Supreme Court" are no addresses, so these need more to go on.
_MAYBE_STREET = (
    "Drive|Dr|Court|Ct|Place|Pl|Way|Close|Square|Sq|Gardens|Grove|Row|Walk|Hill|Circle|Highway"
    "|Trail|Park|Green|Loop|Plaza"
)
_ENGLISH = re.compile(
    r"(?!(?<=[Ii]n )(?:1[5-9]|20)\d\d)"  # a year
    rf"(?<![{ALNUM}.])(?P<body>{_HOUSE},? (?:(?:{_NAME}\.?|\d{{1,3}}(?:st|nd|rd|th))\s){{1,3}}?)"
    rf"(?:(?:{_STREET}|{_STREET.upper()})|(?P<maybe>{_MAYBE_STREET}))(?![{ALNUM}-])"
)
_FLAT = r"(?:(?i:apt|apartment|flat|suite|ste|unit)\.? #?|#)(\d{1,4}[A-Z]?)"
_FLAT_BEFORE = re.compile(rf"{_FLAT},?\s\Z")
_LEADS_UP = re.compile(r"(?i:\b(?:at|to|address(?: is)?)[:*\s]{1,4})\Z")
_ROMANCE = rf"(?:(?:de|du|des|del|della|di|da|do|la|las|los) |[dl]['’]){{0,2}}{_NAME}(?: {_NAME})?"
_GERMAN = rf"({_NAME}?|{_NAME}er )"
_OTHERS = [
    re.compile(rf"(?<![{ALNUM}]){source}(?![{ALNUM}]|[.,]\d)")
    for source in (
        rf"{_GERMAN}(?i:stra(?:ß|ss)e|str\.|gasse|allee|straat|laan|gracht|gatan|vej) ?({_HOUSE})",
        # As often a parking space or a way to do something.
        rf"{_GERMAN}(?i:weg|platz|damm|ufer|ring|markt) ({_HOUSE})(?=,?\s\d{{4,5}} {_NAME})",
        rf"({_HOUSE}),? (?:[Rr]ue|avenue|boulevard|allée|chemin|impasse|quai) ({_ROMANCE})",
        rf"(?:Calle|Avenida|Paseo|Rua|Viale|Piazza|Corso) ({_ROMANCE}),? (\d{{1,3}})",
        rf"Via ({_ROMANCE}),? (\d{{1,3}})(?=,?\s\d{{5}} )",
        r"(?i:p\.? ?o\.? box|post office box|postfach) (\d{1,6})",
    )
]
_CHINESE = re.compile(
    r"(?:路|街|大道|巷|胡同) ?\d{1,5} ?[号號弄](?!线)"
    r"(?:[^\d\s，。]{0,8}\d{1,5} ?[号號栋幢楼层室单])*"
)
_BRITISH = r"[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d"
# What may follow a street on its line or the next two.
_REST = re.compile(
    rf"(?<![{ALNUM}])(?:{_FLAT}"
    rf"|({_BRITISH})|[A-Z]{{2,3}},? (\d{{5}}(?:-\d{{4}})?|\d{{4}})|(?<=[a-z] )(\d{{5}})"
    rf"|(?:(?<=, )|(?<=\n))(\d{{4,5}}(?: ?[A-Z]{{2}})?)(?= {_NAME}))(?![{ALNUM}])"
)
_REST_REACH = 60
# "Address" alone is as often that of a host, a mailbox or a byte.
_LABELLED = re.compile(
    r"(?im)(?:^\W{0,4}|\b(?:home|postal|mailing|billing|shipping|delivery|street) )"
    r"(?:address|anschrift|adresse)\**:\** *(?P<place>.{6,100})"
    r"|\b(?:(?:post|postal|zip) ?code|plz)(?: is|\W{0,3}) "
    rf"(?P<code>\d{{4,6}}(?:-\d{{4}})?|(?-i:{_BRITISH}))\b"
)
_PART = re.compile(rf"[{ALNUM}][^,]*")
_POSTCODE = re.compile(rf"\d{{4,6}}(?:-\d{{4}})?(?: ?[A-Z]{{2}})?|{_BRITISH}")
_PLACE = re.compile(
    rf"(?=.*\d)(?=.*[{LETTER}]{{3}})(?!.*(?:0x|\d\.\d))[{ALNUM}#]\S* [{ALNUM}\s,.'’/#()-]+"
)


def find_addresses(text: str) -> Iterator[Find]:
    spans = []
    for end, parts in _streets(text):
        start = parts[0][0]
        flat = _FLAT_BEFORE.finditer(text, max(0, start - 20), start)
        rest = [*flat, *_REST.finditer(text, end, end + _REST_REACH)]
        spans += [*parts, *(part.span(part.lastindex or 0) for part in rest)]
    for match in _CHINESE.finditer(text):
        spans += [number.span() for number in re.compile(r"\d+").finditer(text, *match.span())]
    places = [cell.span for cell in cells_under("address", text) if cell.end - cell.start < 150]
    places += [match.span(match.lastgroup or 0) for match in _LABELLED.finditer(text)]
    for start, end in places:
        if _POSTCODE.fullmatch(text, start, end):
            spans.append((start, end))
        elif _PLACE.fullmatch(text, start, end):
            # Of an address in a form that we do not know, each part that has a number.
            pieces = _PART.finditer(text, start, end)
            spans += [part.span() for part in pieces if re.search(r"\d", part[0])]
    yield from (Find("address", span, span) for span in spans)


def _streets(text: str) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """Where each ends, and the spans of its name and number."""
    for match in _ENGLISH.finditer(text):
        start, end = match.span()
        if (
            not match["maybe"]
            or _LEADS_UP.search(text, max(0, start - 20), start)
            or _REST.search(text, end, end + _REST_REACH)
        ):
            yield end, [(start, match.end("body") - 1)]
    for pattern in _OTHERS:
        for match in pattern.finditer(text):
            yield match.end(), [match.span(group + 1) for group in range(pattern.groups)]
