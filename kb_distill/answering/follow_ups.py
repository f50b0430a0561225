"""Completes a follow-up from the question before it, so that it can be searched for alone.

Each run of the earlier question's words is tried, and the search models choose among them.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from bm25s.stopwords import STOPWORDS_EN_PLUS

from kb_distill.answering.routing import best_relevance
from kb_distill.core.policy import POLICY
from kb_distill.core.results import Answer, Turn
from kb_distill.core.settings import MAX_QUESTION_CHARS
from kb_distill.text.intent import intent_of, is_question
from kb_distill.text.keywords import terms

if TYPE_CHECKING:
    from kb_distill.retrieval.search import Retriever

TURNS = 6  # that are looked back on
_LONGEST_RUN = 3  # words
_MISFIT = 0.05  # in cosine, for each way in which a run's shape is not the fragment's
_TRIED = 4  # meanings of a pronoun; each costs a search
_GAIN = 1.0  # in relevance, that naming a pronoun must bring; "it" often refers to nothing

_PREPOSITION = r"on|in|at|for|with|without|under|from|to|during|after|before"
_FRAGMENT = re.compile(
    r"(?i)(?:(?:ok|okay|thanks)\W+)?(?:(?:(?:and|but|or)\W+)?(?:what|how) about |(?:and|but|or)\W+"
    rf"|(?=(?:{_PREPOSITION}) ))(?:(?P<preposition>{_PREPOSITION}) )?(?P<thing>\S+(?: \S+){{0,3}})"
    r"|(?:那么?|还有)?[，\s]*(?P<chinese>.{1,16}?)\s*呢"
)
_MORE = "give show tell explain elaborate go example examples detail details please exactly else"
_ASKS_FOR_MORE = {*_MORE.split(), *STOPWORDS_EN_PLUS}
_PRONOUN = re.compile(r"(?i)\b(?:(its|their|his)|it|they|them|he|she|him|her|that(?=\W*$))\b")
_WORD = re.compile(r"[A-Za-z0-9À-ɏ%-](?:[\wÀ-ɏ.+#/%-]*[\wÀ-ɏ+#%])?", re.ASCII)
_ARTICLE = r"(?:\b(?:the|an?|my|our|your) )?"


def stand_alone(question: str, history: Sequence[Turn | Answer], retriever: Retriever) -> str:
    """`history` is oldest first. A question that is not plainly a follow-up is left as it is."""
    turns = [turn for turn in history[-TURNS:] if len(turn.question) <= MAX_QUESTION_CHARS]
    fragment = _FRAGMENT.fullmatch(question.strip().rstrip("?？.!。 "))
    if fragment and is_question(f"{fragment['thing']}?"):
        fragment = None
    pronoun = _PRONOUN.search(question)
    bare = question.isascii() and set(re.findall(r"\w+", question.lower())) <= _ASKS_FOR_MORE
    if not turns or not (fragment or pronoun or bare) or intent_of(question).wants == "summary":
        return question
    *earlier, last = turns
    previous = getattr(last, "read_as", None) or stand_alone(last.question, earlier, retriever)
    if not terms(previous):
        return question
    if bare and not pronoun:  # "why?", "tell me more"
        whole = f"{previous} {question}"
    elif pronoun:
        whole = _name(pronoun, previous, last.answer or "", retriever)
    else:
        whole = _swap(fragment, previous, retriever) if fragment else question
    return whole[:MAX_QUESTION_CHARS]


def _swap(fragment: re.Match[str], previous: str, retriever: Retriever) -> str:
    """The fragment takes the place of the words that are most like it, or else joins them."""
    thing, preposition = fragment["thing"] or fragment["chinese"], fragment["preposition"]
    runs = list(_runs(previous))
    if preposition:
        runs = [run for run in runs if re.search(rf"(?i)\b{preposition} $", previous[: run[0]])]
    if not runs or not _WORD.search(thing):
        joined = f"{previous.rstrip('?. ')} {preposition or 'and'} {thing}?"
        return f"{thing}，{previous}" if fragment["chinese"] else joined
    wanted, *others = retriever.embedder.queries([thing, *(previous[a:b] for a, b in runs)])
    misfits = [math.dist(_shape(previous[a:b]), _shape(thing)) for a, b in runs]
    scores = [other @ wanted - _MISFIT * n for other, n in zip(others, misfits, strict=True)]
    _, (start, end) = max(zip(scores, runs, strict=True))
    return previous[:start] + thing + previous[end:]


def _shape(text: str) -> tuple[int, bool, bool]:
    """A name tends to replace a name, a number a number, and two words two."""
    return len(terms(text)), text != text.lower(), any(map(str.isdigit, text))


def _name(pronoun: re.Match[str], previous: str, answer: str, retriever: Retriever) -> str:
    """Tries the things last spoken of in its place, and keeps what the documents know best."""

    def relevance(text: str) -> float:
        return best_relevance(retriever.search(text, 3))

    question, runs = pronoun.string, [previous[a:b] for a, b in _runs(previous)]
    # What has an article or a capital is likeliest to be a thing, and so is what comes last.
    runs.sort(key=lambda run: not run[0].islower() or not terms(run.split()[0]))
    things = runs[-_TRIED:] + [answer.strip(" .")] * (0 < len(answer.split()) <= 4)
    before, after = question[: pronoun.start()], "'s" * bool(pronoun[1]) + question[pronoun.end() :]
    tried = [(relevance(text), text) for thing in things for text in [before + thing + after]]
    best, text = max(tried, default=(POLICY.doubtful, question))
    return text if best > max(relevance(question) + _GAIN, POLICY.doubtful) else question


def _runs(question: str) -> Iterator[tuple[int, int]]:
    """Each run of neighbouring words that are not stop words, with its article."""
    words = [word for word in _WORD.finditer(question) if terms(word[0]) or word[0].isupper()]
    words = [word for word in words if word[0].lower() not in ("i", "many", "much")]
    for index, first in enumerate(words):
        article = re.search(rf"(?i){_ARTICLE}$", question[: first.start()])
        end = first.start() - 1
        for word in words[index : index + _LONGEST_RUN]:
            if word.start() != end + 1:
                break
            end = word.end()
            yield article.start() if article else first.start(), end
