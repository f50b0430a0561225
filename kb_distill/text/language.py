"""Tells which language a text is in, as an ISO 639 code."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import gcld3

HAN = "\u3400-\u9fff\uf900-\ufaff"
_KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc"
# Scripts in which spaces do not part words: these two, Korean, Thai, Lao, Burmese and Khmer.
UNSPACED = f"{HAN}{_KANA}\uac00-\ud7a3\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3"

_WORD = re.compile(rf"([{HAN}])|([{_KANA}])|[^\W\d_{HAN}{_KANA}]+")
# Chinese manuals are full of commands and English names, so a minority of characters is enough.
_CHINESE_SHARE = 0.3
_KANA_SHARE = 0.15  # of Japanese characters, at the least
_IDEOGRAPHS_A_WORD = 1.6
# Code, paths and figures are in no language, and the detector would find one in them.
_PROSE_WORD = re.compile(r"(?<![^\s(“„«¿\"])[^\s“„«¿!-&(-@\[-`{-~]+(?=[,.?!:;)\"]{0,2}(?:\s|$))")
# Of a short text the detector is often sure and wrong. These words are rare outside English.
_ENGLISH = re.compile(
    "(?i)the|and|of|with|that|this|what|which|who|whom|whose|when|where|why|how|does|did|are|were"
    "|can|you|your|my|it|its|from|not|there|should"
)
_ENGLISH_SHARE = 0.1
_LEAST_WORDS, _LEAST_PROBABILITY = 4, 0.9
_DETECTOR = gcld3.NNetLanguageIdentifier(min_num_bytes=0, max_num_bytes=2000)

_NAMES = dict(
    re.findall(
        r"(\w+):(\w+)",
        "af:Afrikaans ar:Arabic bg:Bulgarian bn:Bengali ca:Catalan cs:Czech cy:Welsh da:Danish "
        "de:German el:Greek en:English es:Spanish et:Estonian eu:Basque fa:Persian fi:Finnish "
        "fr:French ga:Irish he:Hebrew hi:Hindi hr:Croatian hu:Hungarian hy:Armenian id:Indonesian "
        "is:Icelandic it:Italian ja:Japanese ka:Georgian ko:Korean lt:Lithuanian lv:Latvian "
        "ms:Malay nl:Dutch no:Norwegian pl:Polish pt:Portuguese ro:Romanian ru:Russian sk:Slovak "
        "sl:Slovene sq:Albanian sr:Serbian sv:Swedish sw:Swahili ta:Tamil th:Thai tr:Turkish "
        "uk:Ukrainian ur:Urdu vi:Vietnamese zh:Chinese",
    )
)


@lru_cache(maxsize=1024)
def detect_language(text: str) -> str | None:
    """None for a text that does not show it, such as a listing or a few keywords."""
    return _language_and_words(text)[0]


def main_language(texts: Iterable[str]) -> str:
    """English, unless most words are in other languages; then the commonest of those."""
    words: Counter[str] = Counter()
    for language, count in map(_language_and_words, texts):
        words.update({language: count} if language else {})
    english = words.pop("en", 0)
    return words.most_common(1)[0][0] if words.total() > english else "en"


def language_name(language: str) -> str | None:
    """In English, for the commoner languages."""
    return _NAMES.get(language)


def language_of(texts: str | Iterable[str]) -> str:
    """Of one text or of several together. English, where they do not show it."""
    return detect_language(texts if isinstance(texts, str) else "\n".join(texts)) or "en"


def _language_and_words(text: str) -> tuple[str | None, int]:
    if (found := _by_script(text))[0]:
        return found
    words = _PROSE_WORD.findall(text)
    if sum(bool(_ENGLISH.fullmatch(word)) for word in words) > _ENGLISH_SHARE * len(words):
        return "en", len(words)
    guess = _DETECTOR.FindLanguage(" ".join(words).encode(errors="ignore"))
    # Thai has few spaces.
    count = max(len(words), sum(map(len, words)) // 8)
    # Script has ruled out the first two, and "-Latn" marks a guess at a transliteration.
    if guess.language in ("zh", "ja") or "-" in guess.language or count < _LEAST_WORDS:
        return None, 0
    language = guess.language.replace("iw", "he")
    return (language, count) if guess.probability >= _LEAST_PROBABILITY else (None, 0)


def _by_script(text: str) -> tuple[str | None, int]:
    """Kana tell Japanese from Chinese more surely than the detector does."""
    words = [] if text.isascii() else _WORD.findall(text)
    han, kana = (sum(bool(word[script]) for word in words) for script in (0, 1))
    if han + kana <= _CHINESE_SHARE * len(words):
        return None, 0
    language = "ja" if kana >= _KANA_SHARE * (han + kana) else "zh"
    return language, round((han + kana) / _IDEOGRAPHS_A_WORD)
