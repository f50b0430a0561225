"""Rewrites a follow-up as a question that stands alone.

The student was trained on single questions and is too small to rewrite one, so grammar proposes
and the search models choose. Anything not plainly a follow-up is left as it is.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bm25s.stopwords import STOPWORDS_EN_PLUS

from kb_distill.answering.routing import DOUBTFUL
from kb_distill.settings import MAX_QUESTION_CHARS

if TYPE_CHECKING:
    from kb_distill.retrieval.search import Retriever

TURNS = 6  # that are looked back on
_GAIN = 1.0  # in relevance, that naming a pronoun must bring; "it" often refers to nothing
_TOPICS = 3  # each costs a search

_PREPOSITIONS = "on|in|at|for|with|without|under|from|to|of|by|during|after|before|about"
_FRAGMENT = re.compile(
    r"(?:(?:ok|okay|thanks)\W+)?(?P<opener>(?:(?:and|but|or)\b\W*)?(?:(?:what|how) about\s+)?)"
    rf"(?P<fragment>(?:(?P<preposition>{_PREPOSITIONS})\s+)?(?P<object>\S+(?:\s+\S+){{0,3}}))",
    re.IGNORECASE,
)
_ZH_FRAGMENT = re.compile(r"(?:那么?|还有)?[，\s]*(.{1,16}?)\s*呢")
_ASKS = re.compile(
    r"\b(?:who|whose|what|when|where|which|why|how|is|are|was|were|do|does|did|can|should)\b"
    r"|什么|怎|哪|谁|多少|如何",
    re.IGNORECASE,
)
_PRONOUN = re.compile(r"\b(?:(its|their|his)|it|they|them|he|she|him|her)\b", re.IGNORECASE)
_WORD = re.compile(r"[A-Za-z0-9À-ɏ](?:[\wÀ-ɏ.+#/-]*[\wÀ-ɏ+#])?", re.ASCII)
_LEADS = re.compile(rf"(?:\b({_PREPOSITIONS})\s+)?(\b(?:the|an?|my|our|your)\s+)?$", re.IGNORECASE)
_STOP_WORDS = frozenset({*STOPWORDS_EN_PLUS, "many", "much"})


@dataclass(frozen=True)
class Turn:
    question: str
    answer: str | None = None


@dataclass(frozen=True)
class _Phrase:
    text: str  # with its article
    start: int
    preposition: str


def stand_alone(question: str, history: Sequence[Turn], retriever: "Retriever") -> str:
    """`history` is oldest first."""
    turns = [turn for turn in history[-TURNS:] if len(turn.question) <= MAX_QUESTION_CHARS]
    if not turns:
        return question
    # Each fragment builds on the question before it, which may itself have been one.
    whole = [turns[0].question]
    for text in [*(turn.question for turn in turns[1:]), question]:
        whole.append(_complete(text, whole[-1], retriever)[:MAX_QUESTION_CHARS])
    *earlier, latest = whole
    return _name_pronoun(latest, earlier, turns[-1].answer, retriever)


def _complete(question: str, previous: str, retriever: "Retriever") -> str:
    """A fragment such as "and on Windows?" replaces the likest phrase of the previous question."""
    bare = question.strip().rstrip("?？.!。 ")
    if _ASKS.search(re.sub(r"(?i)\b(?:what|how) about\b", "", bare)):
        return question
    if not (_ASKS.search(previous) or previous.rstrip().endswith(("?", "？"))):  # a greeting, say
        return question
    phrases = _phrases(previous)
    if match := _ZH_FRAGMENT.fullmatch(bare):
        if not (phrases and (name := _WORD.search(match[1]))):
            return f"{match[1]}，{previous}"
        wanted = name[0]
    elif (match := _FRAGMENT.fullmatch(bare)) and (match["opener"] or match["preposition"]):
        wanted = match["object"]
        if preposition := match["preposition"]:
            phrases = [phrase for phrase in phrases if phrase.preposition == preposition.lower()]
        if not phrases:
            return f"{previous.strip().rstrip('?.')} {match['fragment']}?"
    else:
        return question
    first, *rest = retriever.embedder.queries([wanted, *(phrase.text for phrase in phrases)])
    _, old = max(zip(rest, phrases, strict=True), key=lambda both: both[0] @ first)
    return previous[: old.start] + wanted + previous[old.start + len(old.text) :]


def _name_pronoun(
    question: str, earlier: Sequence[str], answer: str | None, retriever: "Retriever"
) -> str:
    """Tries the things last spoken of in its place, and keeps what the documents know best."""
    if not (pronoun := _PRONOUN.search(question)):
        return question
    speaker = next((q for q in reversed(earlier) if not _PRONOUN.search(q)), earlier[-1])
    topics = [phrase.text for phrase in _phrases(speaker)][-_TOPICS:]
    if answer and len(answer.split()) <= 4 and len(answer) < 60:
        topics.append(answer.strip().rstrip("."))
    before, after = question[: pronoun.start()], question[pronoun.end() :]
    rewritten = [before + topic + ("'s" if pronoun[1] else "") + after for topic in topics]

    def relevance(text: str) -> float:
        return max(hit.relevance for hit in retriever.search(text, 3))

    best, text = max(((relevance(text), text) for text in rewritten), default=(DOUBTFUL, ""))
    return text if text and best > max(relevance(question) + _GAIN, DOUBTFUL) else question


def _phrases(question: str) -> list[_Phrase]:
    """Runs of content words that look like things: names, or what follows "the" or "on"."""
    runs: list[list[re.Match[str]]] = []
    for word in _WORD.finditer(question):
        if word[0].lower() in _STOP_WORDS:
            continue
        last = runs[-1][-1] if runs else None
        joined = last and question[last.end() : word.start()] == " "
        if last and joined and last[0].islower() == word[0].islower():
            runs[-1].append(word)
        else:
            runs.append([word])
    things: list[_Phrase] = []
    others: list[_Phrase] = []
    for run in runs:
        # In "What does the flywheel weigh?" and "When is the cable replaced?" it ends in the verb.
        inverted = re.search(r"\b(?:does|did)\b(?! it)", question) or run[-1][0].endswith("ed")
        ends_in_verb = run is runs[-1] and inverted
        words = run[:-1] if ends_in_verb and len(run) > 1 and run[-1][0].islower() else run
        lead = _LEADS.search(question, 0, run[0].start())
        preposition, article = lead.groups("") if lead else ("", "")
        start = run[0].start() - len(article)
        phrase = _Phrase(question[start : words[-1].end()], start, preposition.lower())
        counted = question[:start].lower().endswith(("many ", "which "))
        is_thing = article or counted or preposition not in ("", "to") or not run[0][0].islower()
        (things if is_thing else others).append(phrase)
    return things or others
