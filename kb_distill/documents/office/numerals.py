"""Writes a list item's number in one of the formats that Word names."""

import re
from string import ascii_lowercase

_CHINESE = "〇一二三四五六七八九"
_SERIES = {
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "russianLower": "абвгдежзиклмнопрстуфхцчшщыэюя",
}


def numeral(number: int, kind: str) -> str:
    """Any other format, such as numbers in words, is written in digits."""
    if kind in ("none", "bullet"):
        return ""
    if not 0 < number < 1000:
        return str(number)
    if kind.endswith(("Letter", "Roman")):
        rounds, place = divmod(number - 1, 26)  # after z come aa and bb
        text = ascii_lowercase[place] * (rounds + 1) if "Letter" in kind else _roman(number)
        return text.upper() if kind.startswith("upper") else text
    if re.match("(?:chinese|taiwanese|japanese)Counting", kind):
        return _chinese(number)
    if kind == "ordinal":
        endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
        return f"{number}{endings.get(number % 10, 'th')}"
    digits = f"{number:02}" if kind == "decimalZero" else str(number)
    return _SERIES.get(kind, "")[number - 1 : number] or digits


def _roman(number: int) -> str:
    pattern = ["", "a", "aa", "aaa", "ab", "b", "ba", "baa", "baaa", "ac"]
    return "".join(
        pattern[int(digit)].translate(str.maketrans("abc", letters))
        for digit, letters in zip(f"{number:03}", ("cdm", "xlc", "ivx"), strict=True)
    )


def _chinese(number: int) -> str:
    places = zip(map(int, f"{number:03}"), ("百", "十", ""), strict=True)
    text = "".join(_CHINESE[digit] + unit if digit else "零" for digit, unit in places)
    return re.sub("^一十", "十", text.strip("零"))
