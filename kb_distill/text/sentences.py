"""Finds the sentences of a text, to cut long paragraphs and to choose quotes.

A list item, a table row and a line of code each count as a sentence. Hard-wrapped prose does not
break at its line ends.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from kb_distill.text.tables import is_row

Span = tuple[int, int]

CJK = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
LIST_MARKER = re.compile(
    r"\s*(?:[•◦▪▫‣●○■□∙·⁃]\s*|(?:[-*+–]|\(?\d{1,3}[.)]|\(?[a-z]\))\s+"
    r"|(?:[\d一二三四五六七八九十]{1,3}、|（[\d一二三四五六七八九十]{1,3}）)\s*)(?=\S)"
)

_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^`]*$")
_STANDS_ALONE = re.compile(r"\s*(?:[$#%] |#{1,6}\s|#!|>>> |\||[-=*_]{3,}\s*$)")
_FIELD = re.compile(r"\s*[A-Z][\w-]*: ")
_ENDS_LIKE_CODE = re.compile(r"(?:[{}\\]|\);)$")
_PUNCTUATED = re.compile(r"[\w)\]`*\"'”’][.!?,](?:[\s)\"'”’*]|$)|\w:$|[。！？，]")
_STOP = re.compile(
    r"[.!?…؟।]+[\"'”’»)\]*_]*[⁰¹²³⁴-⁹]*|[。！？][。！？!?]*[”’」』）》】)\"*]*[⁰¹²³⁴-⁹]*"
)
_IDEOGRAPH = re.compile(f"[{CJK}]")
_NEXT_WORD = re.compile(r"\s+(\S{1,20})")
_INITIALS = re.compile(r"(?:[^\W\d_]{1,2}\.)+[^\W\d_]")

# These come before a name or an example, so a capital after them says nothing.
_NEVER_LAST = re.compile(
    r"Mrs?|Ms|Dr|Prof|St|Mt|Rev|Gen|Col|Capt|Lt|Sgt|Sen|Gov|Messrs"
    r"|(?i:e\.g|i\.e|eg|ie|cf|vs?|viz|approx|ca|incl|resp|bzw|vgl|z\.b|d\.h)"
    r"|sog|ggf|evtl|inkl|Mio|Mrd|Mme|Mlle|Sra"
)
_BEFORE_NUMBER = re.compile(
    r"(?i)nos?|nr|figs?|eqs?|sec|ch|chap|vol|pp?|art|ver|tab|abb|al|c|est"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
)
# German writes "the 3rd" with a stop, before a noun with a capital: "am 3. Oktober".
_ORDINAL = re.compile(
    r"\b(?:[Aa]m|[Ii]m|[Vv]om|[Zz]u[mr]|[Dd]e[mnrs]|[Dd]ie|[Dd]as|bis|und|seine[mnr]?|ihre[mnr]?"
    r"|(?:früh|spät)e[ns]?)\s\d{1,3}\Z"
)
# These can end a sentence or sit inside one; a typical first word after them decides.
_MAYBE_LAST = re.compile(r"(?i)etc|inc|ltd|co|corp|jr|sr|al|dept|bros")
_OPENER = re.compile(
    r"(?:The|This|That|These|Those|There|Then|It|Its|He|She|They|We|You|I|In|If|For|On|At|As|An?"
    r"|But|However|When|After|See|To|Use)(?:[,’']|$)"
)


def sentence_spans(text: str) -> list[Span]:
    """The (start, end) of each sentence, in order. Only white space lies outside them."""
    spans = []
    for start, end, is_prose in _unwrapped_lines(text):
        stops = _sentence_ends(text, start, end) if is_prose else ()
        spans += [trimmed(text, span) for span in pairwise([start, *stops, end])]
    return [(start, end) for start, end in spans if start < end]


def trimmed(text: str, span: Span) -> Span:
    """The span without the white space at its ends."""
    piece = text[span[0] : span[1]].lstrip()
    start = span[1] - len(piece)
    return start, start + len(piece.rstrip())


def _unwrapped_lines(text: str) -> Iterator[tuple[int, int, bool]]:
    """(start, end, is_prose) of each line, with hard-wrapped lines taken together."""
    lines = text.split("\n")
    paragraph: list[tuple[int, str]] = []
    fence = ""
    start = 0
    for line, following in pairwise([*lines, ""]):
        mark = _FENCE.match(line)
        if fence or mark or not line.strip():
            yield from _unwrap(paragraph)
            paragraph = []
            yield start, start + len(line), False
            if mark and fence:
                fence = "" if mark[1].startswith(fence) else fence
            elif mark and following.strip():
                # With nothing after it, the fence closes code that began in an earlier chunk.
                fence = mark[1]
        else:
            paragraph.append((start, line.rstrip()))
        start += len(line) + 1
    yield from _unwrap(paragraph)


def _unwrap(paragraph: list[tuple[int, str]]) -> Iterator[tuple[int, int, bool]]:
    if not paragraph:
        return
    # One long link must not make every other line look short.
    width = min(80, max(len(line) for _, line in paragraph))
    punctuated = any(_PUNCTUATED.search(line) for _, line in paragraph)
    start, first = paragraph[0]
    for (at, line), (next_at, following) in pairwise([*paragraph, (0, "")]):
        in_item = LIST_MARKER.match(first) and _indent(following) > _indent(first)
        if following and (punctuated or in_item) and _wraps(line, following, width):
            continue
        yield start, at + len(line), not _stands_alone(first)
        start, first = next_at, following


def _stands_alone(line: str) -> bool:
    return bool(_STANDS_ALONE.match(line)) or is_row(line)


def _wraps(line: str, following: str, width: int) -> bool:
    """Whether the break between two lines is only there to keep them short."""
    if _stands_alone(line) or _stands_alone(following) or LIST_MARKER.match(following):
        return False
    if _ENDS_LIKE_CODE.search(line) or (_FIELD.match(line) and _FIELD.match(following)):
        return False
    deeper = _indent(following) - _indent(line)
    if (deeper >= 4 and not LIST_MARKER.match(line)) or (deeper > 0 and line.endswith(":")):
        return False
    if _IDEOGRAPH.match(line[-1]):
        # Chinese can wrap after any character, so a wrapped line is full. Latin letters in
        # another line take half the room.
        return len(line) >= 0.5 * width and not line.endswith("：")
    word = following.split(maxsplit=1)[0]
    full = len(line) + 1 + len(word) >= 0.75 * width
    return full or (word[0].islower() and not line.endswith(":"))


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    marker = LIST_MARKER.match(text, start, end)
    for stop in _STOP.finditer(text, marker.end() if marker else start, end):
        if stop[0][0] in "。！？":
            # A title or a quotation can end in a stop while its sentence goes on.
            if "》" not in stop[0] and not text.startswith(tuple("，、；。"), stop.end(), end):
                yield stop.end()
        elif stop[0][0] in ".!?" and _is_between_ideographs(text, stop):
            yield stop.end()
        elif following := _NEXT_WORD.match(text, stop.end(), end):
            # A bounded look back keeps the time linear on text without spaces.
            before = text[max(start, stop.start() - 24) : stop.start()]
            word = re.split(r"[\s(\[\"“‘]", before)[-1]
            is_number = before.strip() == word and re.fullmatch(r"[\d.]+", word)
            is_ordinal = _ORDINAL.search(before) or (
                re.fullmatch(r"[IVX]{2,5}", word) and following[1][0].islower()
            )
            if not (is_number or is_ordinal) and _ends_sentence(word, stop[0], following[1]):
                yield stop.end()


def _is_between_ideographs(text: str, stop: re.Match[str]) -> bool:
    """Chinese is often typed with Western stops, and then without a space after them."""
    around = text[stop.start() - 1 : stop.start()] + text[stop.end() : stop.end() + 1]
    return len(_IDEOGRAPH.findall(around)) == 2 and around.isalpha() and ".." not in stop[0]


def _ends_sentence(word: str, stop: str, following: str) -> bool:
    if not word or following[0] in ".,;:":
        return False
    lower = following.lstrip("(\"'“‘")[:1].islower()
    if stop != ".":
        return not lower
    if _NEVER_LAST.fullmatch(word):
        return False
    if _BEFORE_NUMBER.fullmatch(word) and following.lstrip("(")[:1].isdigit():
        return False
    initial = len(word) == 1 and word.isalpha() and word.isascii()
    dotted = _INITIALS.fullmatch(word)
    if initial or dotted or _MAYBE_LAST.fullmatch(word):
        return bool(_OPENER.match(following))
    # Manuals begin sentences with command names, so lower case alone does not rule one out.
    return not (lower and (_BEFORE_NUMBER.fullmatch(word) or (word.isdigit() and len(word) < 3)))
