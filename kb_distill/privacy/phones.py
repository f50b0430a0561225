"""Finds phone numbers: by a country code, by a national way of writing them, or by a label."""

import re
from collections.abc import Iterator

import phonenumbers

from kb_distill.privacy.columns import cells_under
from kb_distill.privacy.find import ALNUM, Find
from kb_distill.privacy.labels import WORDS, follows, label
from kb_distill.privacy.numbers import END, START, is_round, is_something_else

_NUMBER_START = re.compile(
    rf"(?=[+(0-9])(?:(?<![0-9])\(?\+ ?(?=[1-9(])|(?<![0-9])\((?=[0-9]+\))|{START}(?=[0-9])"
    r"|(?<=(?i:tel))|(?<=(?i:fax)))"
    # Looking ahead for seven digits passes over nearly all the numbers of a book at once.
    r"(?=(?:[ ().\n/-]{0,3}[0-9]){7})"
)
_GROUP = re.compile(r"(?:\) ?-?| ?\(|[ .\n/-]| - )?([0-9]{1,15})(?![0-9])")
_END = re.compile(rf"{END}|(?:x|ext)\.? ?\d|-\d{{1,4}}(?![{ALNUM}.-])")
_WHOLE = re.compile(r"[(+0-9][0-9 ()-]{5,18}[0-9]")
_MAX_DIGITS = 17  # fifteen, after the 00 that dials abroad

_VERBS = r"dial|call(?:ed|ing)?|ring|erreich\w+|appele[rz]|致电|拨打"
_LABEL = label(
    "phone",
    rf"{_VERBS}|(?:text|reach|page)(?= (?:us|me|him|her|them|(?-i:[A-Z][a-z]+)) )"
    r"|reach(?:ed|able)(?= (?:at|on) )|(?:my|his|her|our|their|(?<=['’])s) (?:\w+ )?number",
)
# As in a signature.
_INITIAL = re.compile(
    r"(?<![\w.-])(?:(?:[TMFPCDOWH]|[Pp]h|[tmf])[:.)]|(?:Home|Work|Office|Direct):?)[ *]{0,4}\Z"
)
_NEXT_IN_LIST = re.compile(r"(?:[,/、， ]{0,3}|; )(?:or |and |或者?)?")
_LABEL_AFTER = re.compile(rf"(?i) ?\((?:{WORDS['phone']}|home|work|office)\)")
# Two weaker signs: the text is about ways to reach people, or the number is given as someone's.
_ABOUT_CONTACTS = re.compile(rf"(?i)(?<![a-z])(?:{WORDS['phone']}|{_VERBS})(?![a-z])|\w@\w")
_OWNER = re.compile(r"(?:\b(?:on|at) |(?:[A-Z][a-z]+|\)) ?[\t,:|(*-][\s*]{0,4}|[a-z]: )\Z")
_LOCAL = re.compile(r"[2-9]\d\d-\d{4}")
_SHORT = re.compile(r"(?:[ .-]?[0-9]){5,6}|[0-9]{3}\.[0-9]{4}")
_UNBROKEN = re.compile(r"(?!20\d\d[01]\d[0-3]\d|214748364)1?[2-9]\d{9}|0[1-9]\d{8,10}")
_NOT_PHONE = re.compile(
    r"(?:19|20)\d\d([-./]?)(?:0[1-9]|1[0-2])\1[0-3]\d(?:[ \n].*)?"  # dates
    r"|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d(?:[ \n].*)?"
    r"|(?:19|20)\d\d ?[-/] ?(?:19|20)\d\d"
    r"|\d{1,3}(?:\.\d{1,3}){3}(?:[ \n/].*)?"  # IP addresses
    r"|\d+\.\d+|\d\.[\d.-]+(?<!\.\d{3}\.\d{4})",  # decimals and versions
    re.DOTALL,
)
_AMERICAN = re.compile(
    r"(?:1[ .-]?)?(?:\([2-9]\d\d\)[ \n-]?\d{3}[ .\n-]?"
    r"|[2-9]\d\d([.-])\d{3}\1|[2-9]\d\d[ /]\d{3}-)\d{4}"
)
# Ways of writing that other numbers share, with the countries in which the number must exist.
_NATIONAL = [
    (re.compile(r"(?:1 )?[2-9]\d\d \d{3} \d{4}"), ["US"]),
    (re.compile(r"(?:86[ -]?)?1[3-9]\d(?:[ .\n-]?\d{4}){2}|[48]00[ -]\d{3,4}[ -]\d{3,4}"), ["CN"]),
    (re.compile(r"07\d{9}"), ["GB"]),
    (
        re.compile(r"(?:\(0[1-9]\d{0,3}\) ?-?|0[1-9]\d{0,3}[ /-])\d{3,8}(?:[ \n-]\d{3,4})?"),
        ["CN", "GB", "AU", "JP", "IN", "DE", "TW"],
    ),
    (re.compile(r"0[1-9]([ .])\d\d(?:\1\d\d){3}"), ["FR"]),
]
# Without a plus sign, only a gap sets a country code apart from a padded serial number.
_ABROAD = re.compile(r"\(?\+|\(?00(?=[1-9]\d{0,2}[ ()-]|86)|\((?=(?:86|44|852|886)\))")
_WRITINGS = [_ABROAD, _AMERICAN, *(writing for writing, _ in _NATIONAL)]


def find_phones(text: str) -> Iterator[Find]:
    openings = list(_NUMBER_START.finditer(text))
    cells = cells_under("phone", text)
    yield from (Find("phone", c.span, c.span) for c in cells if _SHORT.fullmatch(text, *c.span))
    in_cells = {place for cell in cells for place in range(*cell.span)}
    about_contacts = bool(openings and _ABOUT_CONTACTS.search(text))
    done = 0
    for opening in openings:
        if (start := opening.start()) >= done:
            listed = bool(done and _NEXT_IN_LIST.fullmatch(text, done, start))
            labelled = start in in_cells or listed or _is_labelled(text, start, about_contacts)
            if find := _phone_at(text, start, opening.end(), labelled):
                done = find.span[1]
                yield find


def _is_labelled(text: str, start: int, about_contacts: bool) -> bool:
    if follows(_LABEL, text, start) or follows(_INITIAL, text, start):
        return True
    number = _WHOLE.match(text, start)
    if not number:
        return False
    if _LABEL_AFTER.match(text, number.end()):
        return True
    digits, is_owned = number[0].split()[0], follows(_OWNER, text, start)
    if _LOCAL.fullmatch(digits):
        return about_contacts and is_owned and not is_round(digits)
    if not _UNBROKEN.fullmatch(digits) or is_round(digits) or not (about_contacts or is_owned):
        return False
    countries = ("GB", "DE", "FR", "AU") if digits.startswith("0") else ("US",)
    return any(_valid_length(digits, country) for country in countries)


def _phone_at(text: str, start: int, first_digit: int, labelled: bool) -> Find | None:
    """The next number may follow after a space, so every end of a group of digits is tried."""
    if not labelled and not any(writing.match(text, start) for writing in _WRITINGS):
        return None
    ends, digits, position = [], 0, first_digit
    while (group := _GROUP.match(text, position)) and digits + len(group[1]) <= _MAX_DIGITS:
        digits, position = digits + len(group[1]), group.end()
        if digits >= 7 and _END.match(text, position):
            ends.append(position)
    if not ends or is_something_else(text, start, ends[0]):
        return None
    # Each test gives the number of digits after the country code and the trunk prefix, or 0.
    for test in (_international, _national, _plausible):
        for end in reversed(ends):
            value = text[start:end]
            if test is not _international and not labelled and _in_table(text, start, value):
                continue
            if length := test(value, labelled):
                positions = [start + digit.start() for digit in re.finditer("[0-9]", value)]
                return Find("phone", (start, end), (positions[-length:][0], end))
    return None


def _in_table(text: str, start: int, value: str) -> bool:
    """A row of short numbers may hold a phone number's digits by chance."""
    short = re.fullmatch(r"\d{2,4}(?: \d{2,4})+", value) and not value.startswith("1")
    in_row = short and re.fullmatch(r"(?s).?\d \Z", text[max(0, start - 3) : start])
    return bool(in_row) or (is_round(value) and re.fullmatch(r"[\d \n]+", value) is not None)


def _international(value: str, labelled: bool) -> int:
    number = _parse_international(value)
    return _length(number) if number and phonenumbers.is_valid_number(number) else 0


def _national(value: str, labelled: bool) -> int:
    if _AMERICAN.fullmatch(value):
        return 10
    for writing, countries in _NATIONAL:
        if writing.fullmatch(value) and sum(map(str.isdigit, value)) >= 10:
            for country in countries:
                if length := _valid_length(value, country):
                    return length
    return 0


def _valid_length(value: str, country: str) -> int:
    number = _parse(value, country)
    return _length(number) if number and phonenumbers.is_valid_number(number) else 0


def _plausible(value: str, labelled: bool) -> int:
    """Numbers that no numbering plan lists: local, mistyped, newly issued or made up."""
    if _NOT_PHONE.fullmatch(value.lstrip("+")) or re.search(r"\n|\d{7}[ /]", value):
        return 0
    if "+" in value and (labelled or re.search(r"\d[ ()-]+\d{3}", value)):
        number = _parse_international(value)
        if number and phonenumbers.is_possible_number(number):
            return _length(number)
    digits = re.sub(r"\D", "", value).lstrip("0")
    if not labelled or not 7 <= len(digits) <= 13:
        return 0
    return len(digits)


def _parse_international(value: str) -> phonenumbers.PhoneNumber | None:
    if code := _ABROAD.match(value):
        return _parse("+" + value[code.end() :], None)
    return None


def _parse(value: str, country: str | None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(re.sub(r"[^\d+]", "", value), country)
    except phonenumbers.NumberParseException:
        return None


def _length(number: phonenumbers.PhoneNumber) -> int:
    return len(str(number.national_number))
