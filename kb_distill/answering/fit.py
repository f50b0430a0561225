"""How well an answer suits its question, as far as their words alone can tell."""

import math
import re

from kb_distill.evaluation.grounding import is_yes_or_no
from kb_distill.retrieval.keywords import terms

_REACH = 8  # terms between a question's word and the answer, at which the word counts for 1/e
_ABOUT_AVERAGE = 0.3  # the nearness of a yes or no, which stands nowhere in the passage
_AUXILIARY = re.compile(
    r"(?:^|[,.] )(?:is|are|was|were|do|does|did|can|could|will|would|should|has|have|must|may)"
    r"(?:n['’]?t)?\b|吗|是否|能否|(.)[不没]\1"
)
_OPEN = re.compile(r"\b(?:what|which|who|whom|whose|where|when|why|how)\b|什么|哪|谁|多少|怎|如何")
_EITHER = re.compile(r"\bor\b|还是|\b(?:you|there)\b")


def is_wrong_form(question: str, answer: str) -> bool:
    """A yes or no to an open question, or anything else to a closed one.

    "Is it red or blue?", "Can you name it?" and "Do I stop when it rings?" may take either.
    """
    asked = question.strip().lower()
    closed, is_open = bool(_AUXILIARY.search(asked)), bool(_OPEN.search(asked))
    if closed == is_open or (closed and _EITHER.search(asked)):
        return False
    return is_yes_or_no(answer) != closed


def nearness(question: str, answer: str, passage: str) -> float:
    """From 0 to 1: how closely the question's words surround the answer in the passage."""
    if is_yes_or_no(answer):
        return _ABOUT_AVERAGE
    wanted, phrase = set(terms(question)), answer.rstrip(".。")
    if not wanted or not phrase:
        return 0.0

    def around(match: re.Match[str]) -> float:
        sides = terms(passage[: match.start()])[::-1], terms(passage[match.end() :])
        return sum(
            max((math.exp(-side.index(term) / _REACH) for side in sides if term in side), default=0)
            for term in wanted
        )

    places = re.finditer(re.escape(phrase), passage, re.IGNORECASE)
    return max(map(around, places), default=0.0) / len(wanted)
