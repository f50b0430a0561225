"""Tells a text layer whose fonts name the wrong characters, though the page looks right."""

import re
import string
import unicodedata

from kb_distill.documents.pdf.lines import Line

_WORD = re.compile(r"\S{3,}")
_LATIN = re.compile("[A-Za-z]")
_LETTERS = re.compile(r"[A-Za-z]{4,}")
# Accented letters and the signs among them. No language is written mostly in these.
_ACCENTED = re.compile("[\x80-\u024f]")
_PRIVATE = re.compile("[\ue000-\uf8ff\ufffd\U000f0000-\U0010ffff]")
_HAN = re.compile("[\u3400-\u9fff]")
_UNSAYABLE = re.compile(r"(?i)^[^aeiouy]+$|[^aeiouy]{5}")
_USUAL = "aeilnorst"  # over half of the letters, in the languages that use them
_ENOUGH_CHARS, _ENOUGH_WORDS = 16, 20


def gibberish(lines: list[Line]) -> set[Line]:
    """Often only one of a page's fonts is at fault."""
    found = {line for line in lines if _has_wrong_signs(line.text, _ENOUGH_CHARS)}
    if found:
        # The short last lines of the same paragraphs.
        found |= {line for line in lines if _has_wrong_signs(line.text, 3)}
    prose = [x for x in lines if not (x.mono or x.tabular) and x.text.count(" ") > 3]
    if _has_wrong_letters(" ".join(line.text for line in prose), _ENOUGH_WORDS):
        found |= {line for line in lines if _has_wrong_letters(line.text, 1)} | set(prose)
    long = [x for x in lines if not (x.mono or x.tabular) and len(x.text) > 2 * _ENOUGH_CHARS]
    if len(signs := set(filter(_is_punctuation, long))) > 2:
        found |= signs | {line for line in lines if _is_punctuation(line, 3)}
    return found


def _is_punctuation(line: Line, kinds: int = 10) -> bool:
    """Glyphs that are numbered as they were first used come out as `!"#$%&`."""
    signs = [char for char in line.text if char in string.punctuation]
    return len(set(signs)) >= kinds and len(signs) > 0.45 * len(line.text)


def _has_wrong_signs(text: str, fewest: int) -> bool:
    if text.isascii():
        return False
    text = "".join(_WORD.findall(text))
    # A row of one sign is an ornament.
    if len(text) < fewest or len(set(text)) < fewest / 2:
        return False
    wrong = len(_PRIVATE.findall(text)) + len(_ACCENTED.findall(text))
    rare = sum(map(_is_rare, _HAN.findall(text)))
    return wrong > 0.65 * len(text) or rare > 0.5 * len(text)


def _is_rare(ideograph: str) -> bool:
    """In none of the everyday sets of China, Taiwan and Japan."""
    return not (
        ideograph.encode("gb2312", "ignore")
        or b"" < ideograph.encode("big5", "ignore") < b"\xc7"
        or b"" < ideograph.encode("shift_jis", "ignore") < b"\x99"
    )


def _has_wrong_letters(text: str, fewest: int) -> bool:
    """Letters that are swapped for others leave words without vowels, or the usual letters rare."""
    plain = unicodedata.normalize("NFD", text).encode("ascii", "ignore").decode()
    words = set(_LETTERS.findall(plain))
    latin = len(_LATIN.findall(plain)) > 0.5 * len(text)
    unsayable = sum(bool(_UNSAYABLE.search(word)) for word in words)
    letters = "".join(words).lower()
    odd = unsayable > 0.35 * len(words) or sum(map(letters.count, _USUAL)) < 0.44 * len(letters)
    return latin and len(words) >= fewest and odd
