"""Finds passwords and PINs, which only the words round them give away."""

import re
from collections.abc import Iterator

from kb_distill.privacy.columns import cells_under
from kb_distill.privacy.find import ALNUM, LETTER, Find
from kb_distill.privacy.labels import WORDS

_VALUE = (
    r"(?:(?P<quote>[\"'`])(?P<quoted>[^\s\"'`][^\n\"'`]{3,63})(?P=quote)"
    r"|[“„‘«](?P<typeset>[^\n”“’»]{4,64})[”“’»]"
    r"|[\"'`]?(?![,;(\[)\]])"
    rf"(?P<bare>(?:(?![\"'`,;<>()\[\]{{}}])[!-~{LETTER}]|[,;(\[)\]](?=[{ALNUM}])){{4,128}}))"
)
_SHORT = r"(?<![a-z])(?:pass|p/?w)(?![a-z])"
_LOGIN = r"(?<![a-z])(?:log-?in|credentials|user(?:name)? ?/ ?pass(?:word)?)\**:\** [\w.@-]{1,64}"
_IS = r"(?<![a-z])(?:is|was|to|ist|lautet|est|es)(?: now| still| always)?:?\s|[:是为]"
# From the plainest to the loosest. The looser the wording, the more the value must look the part.
_ASSIGNED, _SHORTENED, _NAMED = (
    re.compile(rf"(?=(?:{opening}){_VALUE})", re.IGNORECASE | re.ASCII)
    for opening in (
        rf"(?:{WORDS['password']})[\"'`*\] ]{{0,4}}"
        r"(?:=>|(?P<colon>:|(?-i:(?<=[A-Z]))=)|[=>是为]|(?P<told> is:? ))[ *:]{0,8}",
        rf"(?:{_SHORT}[\"'* ]{{0,3}}[:=]|{_LOGIN} ?/)[ *]{{0,4}}",
        rf"(?:{WORDS['password']})(?:['’]s| -)?[ *]{{1,3}}",
    )
)
_SENTENCE = re.compile(
    rf"(?:{WORDS['password']})(?![a-z])(?:[^.!?。\n]|\.(?=\w)|\n(?!\n)){{0,80}}", re.IGNORECASE
)
_AFTER_IS = re.compile(rf"(?:{_IS})[\s*]{{0,4}}{_VALUE}", re.IGNORECASE | re.ASCII)
_BEFORE_LABEL = re.compile(
    rf"(?<!\S)(?={_VALUE} (?:as|is|for) (?:the|your|its|my|our) (?:\w+ )?(?:{WORDS['password']}))",
    re.IGNORECASE | re.ASCII,
)
_ANY_LABEL = re.compile(rf"{WORDS['password']}|{_SHORT}|{_LOGIN}", re.IGNORECASE)
_LAST = re.compile(r"\**(?:\.\s|\.?$)", re.MULTILINE)
_IN_URL = re.compile(r"://[\w.%+-]{0,64}:([^\s/@]{3,128})@", re.ASCII)
_PIN = re.compile(
    r"(?:(?<![A-Za-z])PIN(?: code| number)?|(?i:passcode|(?:door|alarm|gate|pin) code))"
    r"(?:(?: (?:for|of|to) [^.\n]{1,40}?)? is|[\s*]{0,3}[:=])?[\s\"'`*]{1,4}([0-9]{4,8})(?!\w|\.\d)"
)
# A variable, a path, a call or a name for where the secret is kept.
REFERENCE = re.compile(
    r"[%{<]|\$(?:[{(]|[A-Z_][A-Z\d_]*\Z|[A-Za-z_]+\Z)|~?/[a-z]+/|\./|[A-Z0-9]+(?:_[A-Z0-9]+)+\Z"
    r"|[a-z]+://|arn:|[a-z_.\d]+[(\[][a-z_]"
)
# What documents write in a password's place, and what they say about one.
_PLACEHOLDER = re.compile(
    r"(?i)pass|pwd|secret|example|x{3}|\b(?:the|an?|your|my|same|see|ask|as|in|of|to|for|on|by|or"
    r"|not?|n/a|yes|none|null|nil|true|false|empty|blank|default|optional|required|unknown|hidden"
    r"|str|string|text|varchar|value|set|unset|tbd|never|always|fail)\b"
)
_ADJECTIVE = re.compile(
    r"(?i)[\w -]*(?:[^e]ed|ing|[ai]ble|ive|[ao]ry|[ae]nt|al|ly|ic|ous|less|correct|valid|secure"
    r"|safe|known|wrong|right|weak|strong|long|short|good|fine|okay|enough|unique|random|lost|kept"
    r"|reset|simple|private|shown|given|chosen|stolen|forgotten|written|read|here|below|above)"
)
# A cipher, a version, a length, a date or a manual page, where a password might stand.
_TECHNICAL = re.compile(
    r"(?i)(?:sha|md|aes|argon|pbkdf|base|utf|wpa|rfc|x)-?\d[\w-]*|v?[\d.:/-]+|\d+-[a-z-]+"
    r"|.*\(\d\w?|\S+@\S+\.[a-z]+|\S+\.[a-z]{2,4}|[/#-].*|[a-z]+[!?:]"
)


def find_passwords(text: str) -> Iterator[Find]:
    yield from (Find("key", span, span) for span in _spans(text))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for cell in cells_under("password", text):
        value = text[cell.start : cell.end]
        if _is_mixed(value) or (cell.sure and _may_be_words(value)) or _is_pin(value):
            yield cell.span
    for match in _IN_URL.finditer(text):
        if _has_sign(match[1]):
            yield match.span(1)
    yield from (match.span(1) for match in _PIN.finditer(text))
    if not _ANY_LABEL.search(text):
        return
    for match in _ASSIGNED.finditer(text):
        value, (start, end) = _value(match)
        is_last = (match["colon"] or match["told"]) and _LAST.match(text, end)
        is_words = _may_be_words(value) and not _ADJECTIVE.fullmatch(value)
        is_whole = is_last or not match["bare"]
        has_sign = _has_sign(value) and len(value) >= 6
        if has_sign or _is_pin(value) or _is_mixed(value) or (is_words and is_whole):
            yield start, end
    # A value begins in its label's sentence, but may hold the marks that would end one.
    places = (at for sentence in _SENTENCE.finditer(text) for at in range(*sentence.span()))
    told = filter(None, (_AFTER_IS.match(text, at) for at in places))
    others = (m for pattern in (_SHORTENED, _NAMED, _BEFORE_LABEL) for m in pattern.finditer(text))
    for value, span in map(_value, [*others, *told]):
        if _is_mixed(value) or (_is_pin(value) and len(value) >= 6):
            yield span


def _value(match: re.Match[str]) -> tuple[str, tuple[int, int]]:
    part = match.lastgroup or 0
    value = match[part].rstrip(".*") if part == "bare" else match[part]
    return value, (match.start(part), match.start(part) + len(value))


def _has_sign(value: str) -> bool:
    has_sign = re.search(r"[\d!@#$%^&]", value) and re.search(r"[A-Za-z0-9]", value)
    return bool(has_sign) and not REFERENCE.match(value)


def _is_mixed(value: str) -> bool:
    """One word of letters with digits or signs, which ordinary text seldom has."""
    is_word = re.fullmatch(r"\S{5,128}", value) and re.search("[A-Za-z]", value)
    return bool(is_word) and _has_sign(value) and not _TECHNICAL.fullmatch(value)


def _is_pin(value: str) -> bool:
    return re.fullmatch(r"[0-9]{4,12}", value) is not None


def _may_be_words(value: str) -> bool:
    fits = 4 <= len(value) <= 64 and value.count(" ") < 6 and re.search(f"[{ALNUM}]{{2}}", value)
    return bool(fits) and not (REFERENCE.match(value) or _PLACEHOLDER.search(value))
