"""Fonts that print a symbol in the place of a letter: in Symbol, `m` is μ."""

import re
from functools import cache, lru_cache

from mammoth.docx.dingbats import dingbats

_NAME = re.compile(r"(?i)(symbol|webdings|wingdings ?[23]?)(?:mt)?(?:[-,]\w+)?")
_PRIVATE = 0xF000  # where Windows puts such a font's characters
# Few fonts have the exact likenesses, and no one types them.
_FAMILIAR = str.maketrans("🗸🗶🗴🗷🗵🗹🞏🞎⚫⮚", "✓✗✗☒☒☑☐☐●➢")


@lru_cache(maxsize=256)
def symbol_font(name: str) -> str | None:
    """The family, such as "Symbol" for "SymbolMT", if the font is one of them."""
    found = _NAME.fullmatch(name.strip(" '\""))
    return found and re.sub(r" ?(\d)", r" \1", found[1].title())


def as_shown(text: str, font: str) -> str:
    family = symbol_font(font)
    return text.translate(_symbols(family)) if family else text


@cache
def _symbols(family: str) -> dict[int, str]:
    symbols = {
        code: chr(shown).translate(_FAMILIAR)
        for (font, code), shown in dingbats.items()
        if font == family
    }
    # A character that the font prints, such as µ or ×, has been mapped already.
    mapped = {*symbols.values(), "\xa0", *("µ-" if family == "Symbol" else "")}
    plain = {code: shown for code, shown in symbols.items() if chr(code) not in mapped}
    return plain | {_PRIVATE + code: shown for code, shown in symbols.items()}
