"""How questions are put, and yes and no are said, in some languages besides English and Chinese."""

import re
from typing import NamedTuple

from kb_distill.text.language import detect_language, language_name


class QuestionWords(NamedTuple):
    openers: str  # for each of `_OPENERS`, where a question starts with its question word
    others: str  # a pattern for its remaining question words
    explanation: str  # patterns for the questions that want more than a phrase
    steps: str
    poles: str  # yes and no


_OPENERS = ("What", "Who", "When", "Where", "How many", "Why", "How do I")
WORDS = {
    "de": QuestionWords(
        "Was,Wer,Wann,Wo,Wie viele,Warum,Wie",
        r"welche[mnrs]?|we[mn]|wessen|wieviel\w*|inwie\w+"
        r"|wo(?:r(?:an|auf|aus|in|über|um|unter)|bei|durch|für|her|hin|mit|nach|von|vor)",
        r"warum|wieso|weshalb|wozu|wie funktionier\w+|was (?:bedeute|passier)\w+|unterschied"
        r"|^was (?:ist|sind)(?: \S+){1,2}$",
        r"wie (?!nenn|bezeichn)\w+ (?:ich|man|wir)",
        "ja,nein",
    ),
    "es": QuestionWords(
        "¿Qué,¿Quién,¿Cuándo,¿Dónde,¿Cuántos,¿Por qué,¿Cómo",
        r"cuál(?:es)?|quiénes|cuánt[oa]s?|adónde",
        r"por qué|para qué|cómo funciona|qué significa|diferencia|^qué (?:es|son)(?: \S+){1,2}$",
        r"cómo (?:se (?!llam)\w+|\w+(?:o|[aei]r))",
        "sí,no",
    ),
    "fr": QuestionWords(
        "Quel,Qui,Quand,Où,Combien,Pourquoi,Comment",
        r"^que|^qu['’]\w+|quoi|(?:le|la|les)?quel(?:le)?s?",
        r"pourquoi|comment fonctionne|que signifie|différence|^qu['’]est-ce qu(?:e|['’]\w+)",
        r"comment (?:\w+(?:er|ir|re)|\w+-(?:je|on))",
        "oui,non",
    ),
    "it": QuestionWords(
        "Che cosa,Chi,Quando,Dove,Quanti,Perché,Come",
        r"^(?:\w+ )?che|cos(?:a|(?=['’]))|qual[ei]?|quant[aeo]",
        r"perché|come funziona|cosa significa|differenza",
        r"come (?:si (?!chiam)\w+|\w+(?:o|re))",
        "sì,no",
    ),
    "ja": QuestionWords(
        "",
        r"何|なに|誰|だれ|いつ|どこ|どれ|どの|どちら|どんな|いくつ|いくら",
        r"なぜ|どうして|とは|違い|仕組み",
        r"どう(?:やって|すれば)|どのように|方法|手順",
        "はい,いいえ",
    ),
    "nl": QuestionWords(
        "Wat,Wie,Wanneer,Waar,Hoeveel,Waarom,Hoe",
        r"welke?|waar\w{2,5}",
        r"waarom|hoe werkt|wat betekent|verschil",
        r"hoe \w+ (?:ik|je|we)",
        "ja,nee",
    ),
    "pt": QuestionWords(
        "O que,Quem,Quando,Onde,Quantos,Por que,Como",
        r"^(?:\w+ )?que|qual|quais|quant[oa]s?",
        r"por qu[eê]|porquê|como funciona|o que significa|diferença",
        r"como (?:se (?!cham)\w+|eu|\w+(?:o|[aei]r))",
        "sim,não",
    ),
    "ru": QuestionWords(
        "Что,Кто,Когда,Где,Сколько,Почему,Как",
        r"как\w{2,3}|кем|ком|кого|кому|чем|чего|чей|куда|откуда",
        r"почему|зачем|как работает|что такое|что означает|разница",
        r"как (?:мне|\w+ть(?:ся)?)",
        "да,нет",
    ),
}
POLES = {pole for words in WORDS.values() for pole in words.poles.split(",")}
# These open English questions too: "Was it red?", but "Was ist das?".
_ALSO_ENGLISH = re.compile(
    r"(?i)\b(?:come|comment|dove|chi|wat|hoe|che)\b"
    r"|\bwas\b(?! (?:ist|sind|wird|wurden?|hat|kann|muss|soll|gibt|bedeutet|kostet|\w+iert) )"
)


def opener(word: str, language: str) -> str:
    """The words that open such a question in that language, if they are known."""
    own = WORDS[language].openers.split(",") if language in WORDS else []
    return next((new for old, new in zip(_OPENERS, own, strict=False) if old == word), "")


def in_its_language(answer: str, question: str) -> str:
    """A yes or no is not copied from the passage, so a model gives it in English."""
    pole = {"yes": 0, "no": 1}.get(answer.lower().rstrip("."))
    if pole is None or (language := foreign_language(question) or "") not in WORDS:
        return answer
    return WORDS[language].poles.split(",")[pole].capitalize()


def foreign_language(question: str) -> str | None:
    """That of a question in neither English nor Chinese. A short one shows it by its opening."""
    if (detected := detect_language(question)) in WORDS:
        return detected
    if detected != "zh" and question.rstrip().endswith("?"):
        opening = " ".join(_ALSO_ENGLISH.sub("_", question).split()[: 1 if detected == "en" else 2])
        detected = next((own for own in WORDS if has_question_word(opening, own)), detected)
    # A rare language is likelier to be the detector's mistake.
    return detected if detected not in ("en", "zh") and language_name(detected or "") else None


def has_question_word(question: str, language: str) -> bool:
    words = WORDS[language]
    openers = words.openers.replace("¿", "").split(",")
    return says("|".join(filter(None, [*openers, words.others])), question, language)


def says(pattern: str, question: str, language: str) -> bool:
    edge = "" if language == "ja" else r"\b"
    return bool(re.search(rf"(?i){edge}(?:{pattern}){edge}", question.strip("¿?？ ")))
