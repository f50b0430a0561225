"""Makes the stand-in for a value, as a keyed function of it."""

import hashlib
import hmac
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count
from string import ascii_lowercase, digits, hexdigits

from stdnum import luhn
from stdnum.iso7064 import mod_11_2

from kb_distill.privacy.find import Kind

# Leading digits that stay, so that a mobile number or a Visa card still looks like one.
_KEPT_DIGITS = 2
_CHINESE_ID_LENGTH = 18


def stand_in(secret: bytes, kind: Kind, value: str) -> str:
    """Another string of the same length and character classes. `value` has no separators."""
    folded = "".join(character.lower()[0] for character in value)
    for attempt in count():
        seed = hmac.digest(secret, f"{attempt} {folded}".encode(), "sha256")
        drawn = _draw(kind, folded, iter(hashlib.shake_256(seed).digest(2 * len(value) + 4)))
        if drawn != folded:
            break
    return "".join(n.upper() if o.isupper() else n for o, n in zip(value, drawn, strict=True))


def _draw(kind: Kind, value: str, noise: Iterator[int]) -> str:
    def pick(size: int) -> int:
        return (next(noise) * 256 + next(noise)) % size

    def like(part: str) -> str:
        drawn = ""
        for position, character in enumerate(part):
            if character in digits:
                choices = digits
            elif kind == "email":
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
