"""The output filter: blacks out the words and phrases that a user has listed."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from kb_distill.core.errors import KBError
from kb_distill.text.language import HAN

BLOCK = "█"
_LETTER = f"[^\\W_{HAN}]"  # Chinese has no spaces, so a phrase in it may stand anywhere


class DenyList:
    """Matches whole words, whatever their case, accents, width, hyphens or spacing."""

    def __init__(self, phrases: Iterable[str] = ()) -> None:
        folded = {_fold(phrase)[0].strip() for phrase in phrases} - {""}
        self._patterns = {phrase: _whole(phrase) for phrase in folded}
        self.on = bool(folded)

    def filter(self, text: str) -> str:
        """The length stays the same, so that a place in the text stays where it was."""
        if not self.on:
            return text
        (view, origins), shown = _fold(text), list(text)
        for phrase, pattern in self._patterns.items():
            for match in pattern.finditer(view) if phrase in view else ():
                start, end = origins[match.start(1)], origins[match.end(1) - 1] + 1
                shown[start:end] = re.sub(r"\S", BLOCK, text[start:end])
        return "".join(shown)

    def filter_part(self, part: str, whole: str) -> str:
        """A quote or an answer may hold half of a phrase, which only its passage shows."""
        if (start := whole.find(part)) < 0:
            return self.filter(part)
        inside = self.filter(whole)[start : start + len(part)]
        return blocked_in_either(inside, self.filter(part))


def blocked_in_either(one: str, other: str) -> str:
    """Of two filterings of one text."""
    return "".join(BLOCK if BLOCK in both else both[0] for both in zip(one, other, strict=True))


def read_deny_list(path: Path | None) -> DenyList:
    try:
        return DenyList(path.read_text(encoding="utf-8-sig").splitlines() if path else ())
    except (OSError, UnicodeDecodeError) as error:
        raise KBError(
            f"Cannot read the deny list {path}: {error}. Give a UTF-8 file with one phrase a line."
        ) from error


def _whole(phrase: str) -> re.Pattern[str]:
    """It looks ahead, so that matches may overlap."""
    before = f"(?<!{_LETTER})" if re.match(_LETTER, phrase[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, phrase[-1]) else ""
    return re.compile(f"{before}(?=({re.escape(phrase)}){after})")


def _fold(text: str) -> tuple[str, list[int]]:
    """The text as it is compared, and where each of its characters came from."""
    view: list[str] = []
    origins = []
    for index, original in enumerate(text):
        for char in unicodedata.normalize("NFKD", original).casefold().replace("’", "'"):
            category = unicodedata.category(char)
            gap = char.isspace() or category == "Pd"
            if category not in ("Mn", "Cf") and not (gap and view[-1:] == [" "]):
                view.append(" " if gap else char)
                origins.append(index)
    return "".join(view), origins
