"""Finds secret keys: by a vendor's prefix, by what they are assigned to, or by their armour."""

import re
from collections.abc import Iterator

from kb_distill.privacy.columns import cells_under
from kb_distill.privacy.find import Find
from kb_distill.privacy.labels import WORDS
from kb_distill.privacy.passwords import REFERENCE

_VENDOR = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"(?:AKIA|ASIA)(?P<aws>[A-Z0-9]{16})(?![A-Za-z0-9])"
    r"|(?:sk-(?:proj-|svcacct-|admin-|ant-[a-z]+\d\d-|or-v1-)?|[sr]k_(?:live|test)_|whsec_"
    r"|gh[pousr]_|github_pat_|glpat-|hf_|xox[abeprs]-|xapp-|AIza|GOCSPX-|npm_|pypi-|dckr_pat_"
    r"|gsk_|xai-|dop_v1_|shp(?:at|ss|ca)_|LTAI|AKID|AGE-SECRET-KEY-1)(?P<token>[\w-]{16,})"
    r"|(?:SG\.|ya29\.|hvs\.|eyJ(?=[\w-]{8,1000}\.eyJ))(?P<dotted>[\w.-]{20,}[\w-])"
    r"|hooks\.slack\.com/services/(?P<hook>[A-Za-z0-9/]{24,}))",
    re.ASCII,
)
_ASSIGNED = re.compile(
    rf"(?:{WORDS['token']})"
    r"(?:[\"'`*\] ]{0,4}(?:=>|[:=>|是为]| is:? )| (?=[\w+/-]{20})| (?:for|of) [^.\n]{1,40}? is:? )"
    r"[\s\"'`*]{0,8}(?P<token>[\w+/.~-]{12,})"
    r"|(?:bearer|authorization: basic) (?P<header>[\w+/.~-]{16,})",
    re.ASCII | re.IGNORECASE,
)
_AWS_SECRET = re.compile(r"(?<![\w+/.-])[A-Za-z0-9+/]{40}(?![\w+/=-])", re.ASCII)

_ARMOUR = re.compile(r"(BEGIN|END) ([A-Z0-9 ]{3,40}?) ?-")
_BASE64 = re.compile(r"[A-Za-z0-9+/]+")
_KEY_LINES = re.compile(
    r"(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{64,76}[\s\"'>]{1,20}){2,}"
    r"(?:[A-Za-z0-9+/]{64,76}|[A-Za-z0-9+/]{1,63}(?==))?"
)
# Within the armour of a private key: long words, and a short last one before the dashes.
_KEY_TEXT = re.compile(
    r"(?:[A-Za-z0-9+/=]{16,}[\s\"'>.…]*)+(?:[A-Za-z0-9+/=]{1,15}\s{0,20}(?=--))?"
)


def find_keys(text: str) -> Iterator[Find]:
    yield from _key_blocks(text)
    for match in _VENDOR.finditer(text):
        part = match.lastgroup or 0
        if part == "aws" or _is_token(match[part]):
            yield Find("key", match.span(), match.span(part))
    assigned = [match.span(match.lastgroup or 0) for match in _ASSIGNED.finditer(text)]
    for start, end in [*assigned, *(cell.span for cell in cells_under("token", text))]:
        value = text[start:end].rstrip(".*")
        if " " not in value and _is_token(value) and not REFERENCE.match(value):
            span = start, start + len(value)
            yield Find("key", span, span)
    for match in _AWS_SECRET.finditer(text):
        if _is_random(match[0]):
            yield Find("key", match.span(), match.span())


def _key_blocks(text: str) -> Iterator[Find]:
    """A find for each line, so that its stand-in does not depend on where a chunk ends."""
    spans = []
    start, inside = 0, None
    for armour in [*_ARMOUR.finditer(text), None]:
        end = armour.start() if armour else len(text)
        closed = armour[2] if armour and armour[1] == "END" else None
        name = inside or closed
        if name is None:
            # The middle of a long key is a chunk with neither end of the armour.
            lines = _KEY_LINES.finditer(text, start, end)
            spans += [match.span() for match in lines if _is_random(match[0])]
        elif "PRIVATE KEY" in name:
            runs = _KEY_TEXT.finditer(text, start, end)
            spans += [run.span() for run in runs if len(run[0]) > 40 or _changes_case(run[0])]
        if armour:
            start, inside = armour.end(), None if closed else armour[2]
    for span in spans:
        yield from (Find("key", m.span(), m.span()) for m in _BASE64.finditer(text, *span))


def _is_token(value: str) -> bool:
    """Unlike `your-api-key-here` or `get_token_v2`, a token has a long run that is not a word."""
    return any(
        re.search(r"\d[A-Za-z]|[A-Za-z]\d{2}|\d{10}", run) or _changes_case(run)
        for run in re.findall(r"[A-Za-z0-9]{8,}", value)
    )


def _is_random(value: str) -> bool:
    return _changes_case(value) and re.search(r"\d", value) is not None


def _changes_case(value: str) -> bool:
    """Random letters are capitals half of the time, and those of CamelCase far less often."""
    upper, lower = sum(map(str.isupper, value)), sum(map(str.islower, value))
    return min(upper, lower) > 0.25 * (upper + lower)
