"""Makes the stand-in for a value, as a keyed function of it."""

import hashlib
import hmac
import re
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count
from string import ascii_lowercase, digits, hexdigits

from stdnum import luhn
from stdnum.iso7064 import mod_11_2

from kb_distill.privacy.find import Kind, bare

# Leading digits that stay, so that a mobile number or a Visa card still looks like one.
_KEPT_DIGITS = 2
_CHINESE_ID_LENGTH = 18
_DATE_PART = re.compile(r"((?:19[2-9]|20[0-9])[0-9]|[0-9]{1,2})(st|nd|rd|th)?")


def stand_in(secret: bytes, kind: Kind, written: str) -> str:
    """Other letters and digits, as many and of the same classes, without the separators."""
    value = bare(written)
    folded = _folded(value)
    for attempt in count():
        seed = hmac.digest(secret, f"{attempt} {folded}".encode(), "sha256")
        noise = iter(hashlib.shake_256(seed).digest(2 * len(value) + 4))
        drawn = _date(written, noise) if kind == "birth" else _draw(kind, folded, noise)
        if drawn != folded:
            break
    return "".join(n.upper() if o.isupper() else n for o, n in zip(value, drawn, strict=True))


def _folded(value: str) -> str:
    return "".join(character.lower()[0] for character in value)


def _date(written: str, noise: Iterator[int]) -> str:
    """Each number stays in its range, so the date is a real one whatever their order."""

    def other(part: re.Match[str]) -> str:
        number, width = int(part[1]), len(part[1])
        if number > 31:
            drawn = number - number % 10 + next(noise) % 10
        else:
            drawn = 13 + next(noise) % 16 if number > 12 else 1 + next(noise) % (9, 12)[width > 1]
        ordinal = {1: "st", 2: "nd", 3: "rd"}.get(drawn % 20, "th") if part[2] else ""
        return f"{drawn:0{width}}{ordinal}"

    return _folded(bare(_DATE_PART.sub(other, written)))


def _draw(kind: Kind, value: str, noise: Iterator[int]) -> str:
    def pick(size: int) -> int:
        return (next(noise) * 256 + next(noise)) % size

    def like(part: str) -> str:
        drawn = ""
        for position, character in enumerate(part):
            if character in digits:
                choices = digits
            elif kind in ("email", "address"):
                # A student copies a word that can be spoken more surely than random letters.
                choices = "aeiou" if position % 2 else "bcdfghklmnprstvz"
            else:
                choices = letters
            drawn += choices[pick(len(choices))]
        return drawn

    letters = "abcdef" if len(value) >= 16 and set(value) <= set(hexdigits) else ascii_lowercase
    if kind == "card":
        number = value[:_KEPT_DIGITS] + like(value[_KEPT_DIGITS:-1])
        return number + luhn.calc_check_digit(number)
    if kind == "phone" and len(value) > 2 * _KEPT_DIGITS:
        return value[:_KEPT_DIGITS] + like(value[_KEPT_DIGITS:])
    if kind == "id" and len(value) == _CHINESE_ID_LENGTH and value[:-1].isdigit():
        while True:
            birth = date(1950, 1, 1) + timedelta(days=pick(20_000))
            number = f"{'1234'[pick(4)]}{1 + pick(3)}{like('0000')}{birth:%Y%m%d}{like('00')}"
            # One check character in eleven is X, which is of another class than the digits.
            for last in digits:
                check = mod_11_2.calc_check_digit(number + last).lower()
                if check.isdigit() == value[-1].isdigit():
                    return number + last + check
            noise = iter(hashlib.shake_256(bytes(noise) + number.encode()).digest(40))
    return like(value)
