"""Finds people's names in English and Chinese, and chooses other names for them."""

import hmac
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import rjieba
from faker.providers.person import en_GB, en_US, zh_CN

from kb_distill.models.hub import ModelRef
from kb_distill.privacy.find import HAN, LETTER, Find

NAME_MODEL = ModelRef("dslim/bert-base-NER")

# Initials and particles such as "van" stay.
_NAME_WORD = re.compile(rf"(?<![{LETTER}])[A-ZÀ-ÖØ-ÞČŁŘŚŠŻŽ][{LETTER}]+")
_TITLES = {"Mr", "Mrs", "Ms", "Miss", "Dr", "Prof", "Sir", "Lady", "Lord", "Jr", "Sr", "St"}
_CHINESE = re.compile(f"[{HAN}]+")
# The commonest come first. The rarer ones begin far more ordinary words than names.
_SURNAMES = list(zh_CN.Provider.last_names)[:200]
_DOUBLE_SURNAMES = ("欧阳", "司马", "上官", "诸葛", "司徒", "东方", "皇甫", "慕容", "令狐", "夏侯")
# The tagger's dictionary lists these everyday words as names.
_WORDS = {"许可证", "王子", "王朝", "高清", "高昂", "文明", "黄金", "凌驾", "鲁棒性", "段时间"}
_CHINESE_TITLE = re.compile("(?:先生|女士|小姐|老师|经理|教授|博士|医生|主任)$")
_NOT_IN_NAMES = set(
    "的了是在和与及或也都就说道等于对把被将给从向为有曾已则并而又还不会要能到用以所这那他她"
)


class Names:
    def __init__(self, secret: bytes) -> None:
        def ring(names: Iterable[str]) -> _Ring:
            return _Ring(secret, (name for name in names if name.isalpha()))

        self._female = ring(en_US.Provider.first_names_female)
        self._male = ring(en_US.Provider.first_names_male)
        self._family = ring([*en_US.Provider.last_names, *en_GB.Provider.last_names])
        self._chinese = ring(s + g for s in _SURNAMES[:100] for g in zh_CN.Provider.first_names)
        # A chunk is masked again for each of its questions, and the model is slow.
        self.find = lru_cache(maxsize=4096)(self._find)

    def stand_in(self, name: str) -> str:
        """English names go word by word, so that a surname alone still means the same person."""
        if _CHINESE.match(name):
            return self._chinese.after(name)
        word = name.capitalize()
        if word in en_US.Provider.first_names_male:
            other = self._male.after(word)
        elif word in en_US.Provider.first_names_female:
            other = self._female.after(word)
        else:
            other = self._family.after(word)
        return other.upper() if name.isupper() else other

    def _find(self, text: str) -> tuple[Find, ...]:
        spans = [*self._english(text), *_chinese(text)]
        return tuple(Find("name", span, span) for span in spans)

    def _english(self, text: str) -> Iterator[tuple[int, int]]:
        if not _NAME_WORD.search(text):
            return
        # The model reads no Chinese.
        for entity in self._tagger(_CHINESE.sub(lambda run: " " * len(run[0]), text)):
            if entity["entity_group"] == "PER":
                words = _NAME_WORD.finditer(text, entity["start"], entity["end"])
                yield from (word.span() for word in words if word[0] not in _TITLES)

    @cached_property
    def _tagger(self) -> Any:
        from transformers import logging, pipeline

        folder = str(NAME_MODEL.folder())
        # The checkpoint holds a pooler that tagging does not use, which is reported at length.
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        try:
            return pipeline("ner", folder, device="cpu", aggregation_strategy="first", stride=32)
        finally:
            logging.set_verbosity(verbosity)


class _Ring:
    """Names in a secret order. Each name's stand-in is the next, so no two of them share one."""

    def __init__(self, secret: bytes, names: Iterable[str]) -> None:
        self._secret = secret
        self._places = sorted((self._place(name), name) for name in set(names))

    def after(self, name: str) -> str:
        index = bisect_right(self._places, (self._place(name), name))
        return self._places[index % len(self._places)][1]

    def _place(self, name: str) -> bytes:
        return hmac.digest(self._secret, name.encode(), "sha256")


def _chinese(text: str) -> Iterator[tuple[int, int]]:
    for run in _CHINESE.finditer(text):
        words = rjieba.tag(run[0])
        end = run.start()
        for (word, tag), (following, _) in zip(words, [*words[1:], ("", "")], strict=True):
            start, end = end, end + len(word)
            dotted = "·" in (text[start - 1 : start], text[end : end + 1])
            if length := _name_length(word, tag, following, dotted):
                yield start, start + length


def _name_length(word: str, tag: str, following: str, dotted: bool) -> int:
    """Of the name that starts with `word`, or 0. A dot parts the words of a foreign name."""
    title_follows = _CHINESE_TITLE.match(following)
    if word in _DOUBLE_SURNAMES and 0 < len(following) <= 2:
        return 0 if title_follows or following[0] in _NOT_IN_NAMES else len(word + following)
    name = _CHINESE_TITLE.sub("", word)
    if not tag.startswith("nr") or len(name) < 2 or word in _WORDS:
        return 0
    # "nrt" marks a transcription, but the short ones are mostly loanwords.
    if dotted or (tag == "nrt" and len(name) > 2) or name != word or title_follows:
        return len(name)
    if not (name.startswith(_DOUBLE_SURNAMES) or (name[0] in _SURNAMES and len(name) <= 3)):
        return 0
    # The tagger often cuts the last character off a name that it does not know. That character
    # then starts no word of the dictionary.
    rest = rjieba.cut(following, False)[0] if following else ""
    return len(name) + (len(name) == 2 and len(rest) == 1 and rest not in _NOT_IN_NAMES)
