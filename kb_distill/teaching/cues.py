"""What in a sentence suggests which kind of question, and the question word for it."""

from dataclasses import dataclass

NUMBER_WORDS = r"two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty"
_YEAR = r"(?:1\d|20)\d\ds?\b"
_COMMAND = r"`[^`]+`|:\s*\n\s*[a-z$#]|\s--?[a-z]"


@dataclass(frozen=True)
class Cue:
    pattern: str
    kind: str
    words: tuple[str, ...]
    weight: float  # how soon it is used, when a chunk offers more than there is time for


_ENGLISH = (
    Cue(r"", "fact", ("What",), 2.5),
    Cue(r"", "fact", ("Which", "What type of", "What is the name of", "What kind of"), 1.5),
    Cue(rf"\b{_YEAR}|\bcentury\b|\b\d\d:\d\d\b", "fact", ("When", "In what year"), 3),
    Cue(
        rf"(?<![\w./:-])(?!{_YEAR})\d[\d,]* [a-z]"
        rf"|\b(?:{NUMBER_WORDS})\b",
        "fact",
        ("How many",),
        3,
    ),
    Cue(r"\d ?(?:%|percent)|[$£€]\d", "fact", ("How much",), 3),
    Cue(r"\w (?:minute|hour|day|week|month|year)s\b", "fact", ("How long",), 2),
    Cue(
        r"\b(?:[Hh]e|[Ss]he|his|her|who)\b|\bby [A-Z]|\b[A-Z][a-z]+ [A-Z][a-z]+ [a-z]+ed\b",
        "fact",
        ("Who",),
        3,
    ),
    Cue(r"\b(?:in|at|near|from) (?:the )?[A-Z]|\s/\w+/", "fact", ("Where",), 1),
    Cue(r"\b(?:called|known as|named|termed)\b", "fact", ("What is the term for",), 2),
    Cue(_COMMAND, "howto", ("Which command", "What command"), 3),
    Cue(r"\b(?:is|are|can|has|have)\b", "yes", ("Is", "Does", "Can"), 0.4),
    Cue(r"\b(?:was|were|had)\b", "yes", ("Was", "Did"), 0.3),
    Cue(r"\b(?:not|no|never|only|cannot|neither)\b|n['’]t\b", "no", ("Is", "Does", "Can"), 2),
)
# For questions that are written to fit a reply.
POSED_CUES = (
    Cue(r"", "keywords", ("",), 0.5),
    Cue(
        rf"(?m){_COMMAND}|^To \w+|^\s*1[.)] |(?i:\b(?:run|type|use|select|press|click|choose"
        r"|you (?:can|should|must|need))\b)",
        "task",
        ("How do I", "How can I", "How to"),
        5,
    ),
    Cue(
        r"(?i)\b(?:because|since(?! \d)|due to|so that|in order to|to (?:avoid|prevent|ensure))\b",
        "reason",
        ("Why",),
        4,
    ),
    Cue(
        r"(?i)\b(?:errors?|fail\w*|problems?|broken|refus\w+|if [^.,]+(?:not|n['’]t))\b",
        "symptom",
        ("",),
        6,
    ),
    Cue(
        r"(?i)\b(?:unlike|whereas|instead of|differen\w+|(?:more \w+|\w+er) than)\b",
        "comparison",
        ("",),
        3,
    ),
)
_CHINESE = (
    Cue(r"", "fact", ("什么",), 2.5),
    Cue(r"", "fact", ("哪个", "哪种", "叫什么"), 1.5),
    Cue(r"\d{3,4} ?年|世纪|\d ?月", "fact", ("什么时候", "哪一年"), 3),
    Cue(r"[\d两三四五六七八九十百千万] ?(?:[个次名位种项条%]|米|公里|元)", "fact", ("多少",), 3),
    Cue(r"[\d两三四五六七八九十] ?(?:分钟|小时|天|周|个月)", "fact", ("多久",), 2),
    Cue(r"[他她·]|由.{2,8}(?:提出|设计|创|发明|领导|担任)", "fact", ("谁",), 3),
    Cue(r"位于|来自|目录|\s/\w+/", "fact", ("哪里",), 1),
    Cue(rf"{_COMMAND}|命令", "howto", ("哪个命令",), 3),
    Cue(rf"{_COMMAND}|运行|执行|请|你(?:可以|应该|必须|需要)", "howto", ("怎么", "如何"), 5),
    Cue(r"因为|由于|以便|以免|为了", "why", ("为什么",), 5),
    Cue(r"是|可以|能|有", "yes", ("吗",), 0.4),
    Cue(r"不|没有|只|无法", "no", ("吗",), 1),
)
# Figures and commands look the same in any language. The words are translated where they can be.
OTHER_CUES = (
    Cue(r"", "fact", ("What",), 2.5),
    Cue(r"", "fact", ("", "Who", "Where"), 2),
    Cue(r"", "why", ("Why",), 0.3),
    Cue(rf"\b{_YEAR}", "fact", ("When",), 3),
    Cue(rf"(?<![\w./:-])(?!{_YEAR})\d[\d.,]* [^\W\d]", "fact", ("How many",), 3),
    Cue(_COMMAND, "howto", ("How do I",), 5),
)
CUES = {"en": _ENGLISH, "zh": _CHINESE}
