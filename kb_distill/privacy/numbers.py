"""What the words and signs round a number say about it."""

import re

from kb_distill.privacy.find import ALNUM
from kb_distill.privacy.labels import follows

# Not a piece of a word, a hash, a decimal, a version or a UUID. A label may touch it: Tel.555.
START = rf"(?<![{ALNUM}])(?<!\d[.-])(?<![0-9a-f]{{4}}-)"
END = rf"(?![{ALNUM}])(?![.-]\d)"

_OTHER_LABEL = re.compile(
    r"(?:(?<![a-z])(?:bugs?|isbn(?:-1[03])?|issn|doi|issue|ticket|version|revision|build|port|pid"
    r"|size|length|bytes|offset|timestamp|seed|serial|order|invoice|part|sku|imei)"
    r"(?: (?:number|no|id|of|is))?|版本号?|端口号?|订单号?|序列号|大小|时间戳)[\s\"'`*:=.#为是]*\Z",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r" ?(?:(?:bytes?|bits?|[kmgt]i?b|[kmg]?hz|[mnµ]s|blocks|sectors)\b|字节|[元吨%])", re.IGNORECASE
)


def is_something_else(text: str, start: int, end: int) -> bool:
    """Whether a label or a unit shows the number to be a bug's, a book's, a size or the like."""
    return bool(_UNIT.match(text, end)) or follows(_OTHER_LABEL, text, start)


def is_round(value: str) -> bool:
    """Sizes and rows of a table, such as 17179869184 and 256 512 1024, can pass any other test."""
    groups = [int(group) for group in re.findall(r"\d+", value)]
    if len(groups) == 1:
        return groups[0] % 4096 == 0 or groups[0] % 1_000_000 == 0
    return all(group % 64 == 0 or group % 50 == 0 for group in groups)
