"""Joins a PDF's wrapped lines, mending the words and links that the wrap broke."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

from kb_distill.documents.pdf.lines import Line
from kb_distill.text.sentences import CJK

_WORD = re.compile(r"[^\W_]+")
_COMPOUND = re.compile(r"(?<![^\W_])(?=([^\W_]+-[^\W_]+))")
_CJK = re.compile(f"[{CJK}]")
_LINK = re.compile(r"(?:https?|ftp):|www\.")


class Joiner:
    """The document is its own dictionary, so this works for any language and any jargon."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._seen: Counter[str] = Counter()
        broken = False
        for line in chain.from_iterable(map(_printed, lines)):
            text = line.text.lower()
            words = _WORD.findall(text)
            # The halves of a broken word are no evidence of anything.
            self._seen.update(words[broken : -1 if text.endswith("-") else None])
            self._seen.update(_COMPOUND.findall(text))
            broken = text.endswith("-")
        self._prefixes = Counter(word.partition("-")[0] for word in self._seen if "-" in word)

    def join(self, lines: Sequence[Line]) -> str:
        return "".join(self.pieces(lines))

    def pieces(self, lines: Sequence[Line]) -> list[str]:
        """Each line's text, ending as it must for the next to follow directly."""
        pieces = []
        token = ""
        for line, following in pairwise(lines):
            # A link can run over more than two lines.
            token = line.text.rpartition(" ")[2] if " " in line.text else token + line.text
            pieces.append(self._ending(line, token[-300:], following))
            token = "" if pieces[-1].endswith(" ") else token
        return pieces + [line.text for line in lines[-1:]]

    def _ending(self, line: Line, token: str, following: Line) -> str:
        text, after = line.text, following.text.partition(" ")[0]
        if text.endswith("-") and token != "-":
            if token.strip("-") == "":
                return text if line.ends_mono and following.starts_mono else text + " "
            if after in ("and", "or", "und", "oder") and not self._seen[token[:-1].lower() + after]:
                return text + " "  # "pre- and post-install"
            return text if self._is_real_hyphen(token, after, line.ends_mono) else text[:-1]
        # Chinese puts no space between its characters, nor beside its punctuation.
        wide = [char for char in (text[-1], after[0]) if _CJK.match(char)]
        if len(wide) == 2 or (wide and not wide[0].isalnum()):
            return text
        if text[-1] in "—–" and len(token) > 1:
            return text
        return text if _breaks_path(line, token, following, after) else text + " "

    def _is_real_hyphen(self, token: str, after: str, mono: bool) -> bool:
        stem = token[:-1].lstrip("(\"'“”‘’")
        left, right = _WORD.match(stem[::-1]), _WORD.match(after)
        if not left or not right:
            # TeX marks a break after a slash with a hyphen that is not in the text.
            return not stem.endswith("/") or bool(_LINK.search(stem))
        head, tail = left[0][::-1].lower(), right[0].lower()
        hyphenated, solid = self._seen[f"{head}-{tail}"], self._seen[head + tail]
        if _LINK.search(stem):
            return True
        if hyphenated or solid:
            return hyphenated > solid
        if mono or "-" in stem or stem[-1].isdigit() or after[0].isdigit():
            return True
        if after[0].isupper() and not stem.isupper():
            return True
        # Short halves are words by chance: "in-tended", "pack-age".
        if min(len(head), len(tail)) < 4:
            return False
        return self._prefixes[head] >= 3 or bool(self._seen[head] and self._seen[tail])


def _printed(line: Line) -> Iterable[Line]:
    return chain.from_iterable(line.row.cells) if line.row else [line]


def _breaks_path(line: Line, token: str, following: Line, after: str) -> bool:
    """Whether the line ends inside a link or a file's path."""
    link = _LINK.search(token)
    if link and token.count("(") > token.count(")"):
        return token[-1] not in ",;"
    if not (link or "/" in token) or token[-1] not in "/._#=?&:":
        return False
    if line.ends_mono and following.starts_mono and (token[-1] == "/" or link):
        return True
    return not after[0].isupper() and bool(link) and bool(re.search(r"/|\w\.\w", after))
