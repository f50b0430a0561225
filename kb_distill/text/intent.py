"""What a question asks for, from its wording in English or Chinese, and roughly in others.

Only a question that plainly asks for a fact is one. Everything else is explained by an extract,
which also holds the fact if there was one, so a miss in that direction costs little.
"""

import re
from dataclasses import dataclass
from typing import Literal

from kb_distill.text.keywords import terms
from kb_distill.text.language import detect_language
from kb_distill.text.question_words import WORDS, foreign_language, has_question_word, says

Wants = Literal["fact", "yes or no", "explanation", "steps", "list", "place", "summary"]


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE | re.DOTALL)


_AUXILIARY = r"is|are|was|were|am|do|does|did|can|could|will|would|should|has|have|had|must|may"
# Without its subject, a negative opens a complaint: "can't connect", "could not get lock".
_NEGATIVE = rf"(?:(?:{_AUXILIARY})n?['’]?t|won['’]t)(?= (?:i|we|you|it|they|there|the|an?|this)\b)"
_INVERTED = rf"(?:{_NEGATIVE}|(?:{_AUXILIARY})(?= (?!not |be ))|shall)"
_WH = r"what|which|who|whom|whose|where|when|why|how"
_POLITE = _pattern(
    r"^(?:(?:hi|hello|hey|ok|okay|so|also|and|please|pls)\b[\s,!]*"
    r"|(?:can|could|would|will) you (?:please )?(?=tell|explain|show|give|list|describe|summ|name)"
    r"|(?:tell me|do you know|i(?:['’]d| would)? (?:want|like|need) to know) (?=" + _WH + ")"
    r"|请问|请)*"
)
_CLOSED = _pattern(rf"^{_INVERTED}|[,.] {_INVERTED}.*\?$|, {_NEGATIVE}|吗|是否|能否|(.)[不没]\1")
_OPEN = _pattern(rf"\b(?:{_WH})\b|什么|哪|谁|多少|几|怎|如何|何时|多[久长大高远重]")
_OPENS_OPENLY = _pattern(rf"^(?:\w+ )?(?:{_WH})\b")
_CHOICE = _pattern(r"\bor\b(?! not)|还是")
_FOREIGN_CHOICE = _pattern(r" (?:oder|ou|o|of|или) ")
_IS = r"(?: is|['’]?s| was| are| were)"
_STEPS = _pattern(
    r"\bhow (?:to|(?:do|can|should|would|could|might) (?:i|we|you|one))\b",
    r"\bhow\W*$",
    r"\b(?:steps|procedure|instructions)\b",
    r"\bwhat (?:\w+ )?(?:i|we|to) do\b",
    r"\bwhere (?:to|(?:can|do|should) (?:i|we))\b",
    rf"\b(?:what|which){_IS}? (?:the )?(?:\w+st )?way\b",
    r"怎[么样](?!样)|如何|步骤|方法",
)
_LIST = _pattern(
    r"^(?:list|name all)\b",
    r"^what (?:are|were)\b(?!.*(?: of| from| in| by| to|ed)\W*$)",
    r"^(?:what|which) (?:\w+ ){0,2}\w+[^s\W]s (?:are|can|do|does)\b",
    r"哪些",
)
_EXPLANATION = _pattern(
    rf"\bwhy\b|\bhow (?:{_AUXILIARY}|come)\b",
    r"^(?:explain|describe|tell|show|define)\b",
    r"\bwhat (?:happen\w*|if)\b",
    r"\bwhat (?:does|do|did) .+ (?:do\b|mean\b)|^what (?:is|are) .+ (?:for|about)\W*$",
    rf"\b(?:what|which){_IS}? (?:the |a )?(?:\w+ )?(?:purpose|role|function of|use of|meaning"
    r"|meant|point of|idea|features?|reasons?|benefits?|advantages?|ways|options|differences?)\b",
    # A definition: "what is a vector?", "what is the lull?", but not "what is it made of?".
    rf"^(?:what|who){_IS} (?:the(?: \S+){{1,2}}|(?!the )(?:\S+ ){{0,3}}\S+)"
    r"(?<!ed)(?<! of)(?<! in)(?<![?.!])[?.!]*$",
    r"\b(?:come|came) from\W*$|\bshould (?:i|we)\b.* or ",
    r"为什么|为何|什么是|什么意思|^.{1,12}是什么[？?]?$|作用|解释|介绍",
)
_COMPARISONS = [
    _pattern(source)
    for source in (
        r"(?:differences?|distinction|choose|choosing) between (.+?) (?:and|&|vs\.?) (.+)",
        r"\bcompare (.+?) (?:and|with|to|against) (.+)",
        r"how (?:does|do|is|are) (.+?) (?:differ|different|compare) (?:from|to|with|than) (.+)",
        r"how (?:do|are) (.+?) and (.+?) (?:differ|different|compare)",
        r"^(.+?) (?:vs\.?|versus|compared (?:to|with)) (.+)",
        r"^(.+?)[和与跟](.+?)(?:之间)?(?:的|有什么|有何|有哪些)(?:区别|不同|差别)",
    )
]
_NEXT_QUESTION = _pattern(
    rf"(?:(?<=\w\w[?;])\s+|(?<=？)|,? (?:and also|and|also|plus) (?=(?:{_WH}|(?:{_AUXILIARY}) "
    r"(?:i|we|you|it|they|there|the))\b))(?:(?:and|also),? )*"
)
_NAME = re.compile(r"(?<= )[A-Z]\w+")
_MOST_PARTS = 4
_POINTS_BACK = _pattern(r"\b(?:it|its|they|them|their|he|she|his|her|that one|this)\b|它")

_DIVISION = r"(?:section|chapter|page|part|appendix)s?"
_BOOK = r"(?:book|manual|handbook|guide|documents?|documentation|docs?|faq|text|pdf|file|paper)"
_TREATS = (
    r"(?:cover|discuss|describ|explain|document|mention|treat|address|talk|deal|defin)"
    r"(?:e|s|es|ed|t|ing)?(?: about| with)?"
)
_PLACES = [
    _pattern(source)
    for source in (
        rf"^(?:where|(?:in |on )?(?:which|what) {_DIVISION})(?: (?:in|of) (?:the|this) \w+)?"
        rf"(?: is|['’]s| are) (.+) {_TREATS}(?: in (?:the|this) \w+)?$",
        rf"^(?:where|(?:in |on )?(?:which|what) {_DIVISION})(?: (?:in|of) (?:the|this) \w+)?"
        rf"(?: (?:does|do) (?:it|they|you|the \w+|this \w+))? {_TREATS} (.+)",
        rf"^(?:which|what) {_DIVISION} (?:is|are) (?:about|on) (.+)",
        rf"^(?:is|are) there (?:a |any )?{_DIVISION} (?:about|on|for|that \w+|{_TREATS}) ([^?]+)",
        r"^where (?:can|do|should) i (?:read|learn)(?: more)? about (.+)",
        rf"^where in (?:the|this) {_BOOK} (?:is|are|can i find|do i find) (.+)",
        r"^(?:在)?哪(?:里|一?[章节页])(?:有)?(?:讲|介绍|提到|讨论|说明)[了到]?(.+)",
        r"^(.+?)在哪(?:一?[章节页]|里(?=讲|介绍|提到))",
    )
]
_SUMMARIES = [
    _pattern(source)
    for source in (
        r"^(?:briefly )?(?:summari[sz]e|sum up|outline|recap|tl;?dr)\b:?(?: of)?(.*)",
        r"^(?:(?:give|write|show|provide)(?: me| us)? |i (?:want|need) |what(?: is|['’]?s| are) )?"
        r"(?:an? |the )?(?:short |brief |quick )?(?:summary|overview|outline|synopsis|gist"
        r"|(?:main|key) (?:points|ideas|topics))(?:$| (?:of|for|in|from|on) (.*))",
        r"^(?:(?:give|write|tell)(?: me| us)? )?(?:an? |the )?(?:short|brief|quick) (history .*)",
        rf"^what{_IS} ((?:this|it|these|the {_BOOK}|(?:the \w+ )?{_DIVISION})\b.*?)"
        r"(?: all)? about$",
        rf"^what (?:topics )?(?:does|do) ((?:this|the|these) {_BOOK}|{_DIVISION} \S+) "
        r"(?:cover|say|contain|discuss)$",
        rf"^what(?: is|['’]?s| happens) (?:covered )?in ((?:this|the) {_BOOK}|{_DIVISION} \S+)$",
        rf"^({_DIVISION} \S+) (?:summary|overview)$",
        r"^(?:总结|概括|概述)(?:一下)?(.*)",
        r"^((?:这本书|这份文档|本书|第.{1,4}[章节]))(?:主要)?(?:讲|说|是关于)[了的是]*什么",
    )
]


@dataclass(frozen=True)
class Intent:
    wants: Wants
    queries: tuple[str, ...]  # one for each part; the topic, for a place or a summary
    sides: tuple[str, ...] = ()  # a question about each thing that is compared

    @property
    def wants_phrase(self) -> bool:
        return self.wants in ("fact", "yes or no")

    @property
    def may_be_short(self) -> bool:
        """Whether a phrase could sum the reply up, as it often can for "why" and "what are"."""
        return self.wants in ("explanation", "list") and len(self.queries) == 1 and not self.sides


def intent_of(question: str) -> Intent:
    asked = _POLITE.sub("", " ".join(question.split())) or question
    bare = asked.rstrip("?？.。! ")
    tables: dict[Wants, list[re.Pattern[str]]] = {"summary": _SUMMARIES, "place": _PLACES}
    for wants, patterns in tables.items():
        if match := _first(patterns, bare):
            return Intent(wants, ((match[1] or "").strip(),))
    parts = [part for part in _NEXT_QUESTION.split(asked) if part]
    if len(parts) > 1 and is_question(parts[0]):
        later = [part for part in parts[1:_MOST_PARTS] if is_question(part) and terms(part)]
        queries = [_in_context(part, parts[0]) for part in later]
        wants = "steps" if _STEPS.search(asked) else "explanation"
        if queries or len(" ".join(parts[1:]).split()) <= 3:  # such as "and why?" or "list them"
            return Intent(wants, (parts[0], *queries))
        return Intent(wants, (question,))
    if match := _first(_COMPARISONS, bare):
        about = "什么是{}？" if detect_language(bare) == "zh" else "What is {}?"
        return Intent("explanation", (question,), tuple(map(about.format, match.groups())))
    return Intent(_wants(asked), (question,))


def asks_yes_or_no(question: str) -> bool:
    if language := foreign_language(question):
        return _wants_in(language, question) == "yes or no"
    asked = _POLITE.sub("", question.strip())
    # "Do I stop when it rings?" is closed, and "When it rings, what do I do?" is not.
    closed = _CLOSED.search(asked) and not re.search(rf"(?i)(?:^(?!when .*,)|, )(?:{_WH})\b", asked)
    return bool(closed) and not (_CHOICE.search(asked) or re.search(r"什么|哪|谁|多少|怎", asked))


def _in_context(part: str, first: str) -> str:
    """A part such as "what does it cost?" or "where is the name from?" leans on the first."""
    if _POINTS_BACK.search(part):
        return f"{first} {part}"
    names = [] if _NAME.search(part) else _NAME.findall(first)
    return f"{part} ({' '.join(names)})" if names else part


def _wants_in(language: str, asked: str) -> Wants:
    """Where its question words are unknown, a question mark has to do."""
    is_marked = asked.rstrip().endswith(("?", "？", "؟", "か", "か。"))
    if language not in WORDS:
        return "fact" if is_marked else "steps"
    if says(WORDS[language].steps, asked, language):
        return "steps"
    if says(WORDS[language].explanation, asked, language):
        return "explanation"
    if has_question_word(asked if is_marked else " ".join(asked.split()[:2]), language):
        return "fact"
    if not is_marked:
        return "steps"
    return "fact" if _FOREIGN_CHOICE.search(asked) else "yes or no"


def _wants(asked: str) -> Wants:
    if language := foreign_language(asked):
        return _wants_in(language, asked)
    if _STEPS.search(asked):
        return "steps"
    if _LIST.search(asked):
        return "list"
    if _EXPLANATION.search(asked):
        return "explanation"
    if asks_yes_or_no(asked):
        return "yes or no"
    if is_question(asked):
        return "fact"
    return "steps"  # a symptom, an error message or keywords: what to do about it


def is_question(text: str) -> bool:
    """A statement such as "it fails when I run make" has a question word too."""
    if language := foreign_language(text):
        return text.rstrip().endswith(("?", "？")) or _wants_in(language, text) != "steps"
    opens = _OPENS_OPENLY.match(text) or re.match(_INVERTED, text, re.IGNORECASE)
    inverted = re.search(rf"(?i)\b(?:{_WH})(?: \w+){{0,2}} (?:{_AUXILIARY})\b", text)
    asked = text.rstrip().endswith(("?", "？")) or detect_language(text) == "zh"
    return bool(opens or inverted or (asked and (_OPEN.search(text) or _CLOSED.search(text))))


def _first(patterns: list[re.Pattern[str]], text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(text) for pattern in patterns)), None)
