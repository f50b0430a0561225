"""Sorts people's questions into the kinds that the teacher is asked for."""

import re
from collections.abc import Sequence

from kb_distill.text.matching import is_yes_or_no

_OPENINGS = {
    "why": r"\bwhy\b|为什么|为何",
    "howto": r"\bhow (?:to|(?:do|can|should) (?:i|we|you|one))\b|\b(?:what|which) command\b"
    r"|怎么|如何|哪个命令",
}


def kind_of(question: str, answers: Sequence[str]) -> str:
    if any(map(is_yes_or_no, answers)):
        return "yesno"
    return next((k for k, cue in _OPENINGS.items() if re.search(cue, question.lower())), "fact")
