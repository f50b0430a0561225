"""Replaces personal data by stand-ins of the same shape."""

import hmac
import re
from string import ascii_lowercase

LEVELS = ("none", "data", "names")
_EMAIL = re.compile(r"[\w.+-]{1,64}@[\w.-]{1,200}\.[a-z]{2,24}", re.ASCII)


class Masker:
    def __init__(self, secret: str, level: str = "data") -> None:
        self._secret = secret.encode()
        self.level = level

    def mask(self, text: str, keep: str = "") -> str:
        if self.level == "none":
            return text
        return _EMAIL.sub(lambda m: m[0] if m[0] in keep else self._stand_in(m[0]), text)

    def stand_ins(self, text: str) -> dict[str, str]:
        return {self.mask(v): v for v in _EMAIL.findall(text) if self.level != "none"}

    def _stand_in(self, value: str) -> str:
        draws = hmac.digest(self._secret, value.encode(), "sha512") * 5
        return re.sub("[a-z]", lambda m: ascii_lowercase[draws[m.start()] % 26], value)
