"""Tells Chinese from English, the two languages that kb-distill has prompts and models for."""

import re
from collections.abc import Iterable

from kb_distill.core.settings import Language

HAN = "\u3400-\u9fff\uf900-\ufaff"
_HAN = re.compile(f"[{HAN}]")
_WORD = re.compile(r"[A-Za-z]+")
# Chinese manuals are full of commands and English names, so a minority of characters is enough.
_CHINESE_SHARE = 0.3


def language_of(texts: str | Iterable[str]) -> Language:
    """`zh` or `en`, for one text or for several together."""
    characters = words = 0
    for text in [texts] if isinstance(texts, str) else texts:
        characters += len(_HAN.findall(text))
        words += len(_WORD.findall(text))
    return "zh" if characters > _CHINESE_SHARE * (characters + words) else "en"
