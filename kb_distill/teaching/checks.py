"""The tests that a pair must pass. Each returns the reason for a drop, or None."""

import re

from kb_distill.core.chunk import Chunk
from kb_distill.teaching.cues import NUMBER_WORDS
from kb_distill.text.language import detect_language
from kb_distill.text.matching import (
    agreement,
    contains,
    is_grounded,
    is_yes_or_no,
    key,
    overlap,
    tokens,
)
from kb_distill.text.prompting import chunk_language

MALFORMED = "malformed"
DEPENDENT = "not self-contained"
GIVEAWAY = "answer in the question"
MISFIT = "wrong type of answer"
UNGROUNDED = "ungrounded"
DISAGREE = "answers disagree"
DUPLICATE = "duplicate"
FOREIGN = "wrong language"

_POINTS_AT_TEXT = re.compile(
    r"\b(?:the|this) (?:given )?(?:excerpt|passage|sentence|paragraph|text)\b(?! [a-z]+ (?:of|in))"
    r"|\bmentioned\b|\bof the following\b|^\w+ (?:\w+ )?(?:he|she|they|this|these)\b"
    r"|摘录|[本这该]段|文中|提到的|^[它他她]",
    re.IGNORECASE,
)
# A question's opening is chosen for the teacher, which obliges even where the excerpt does not.
_NEEDS = {
    r"How many|In what year": rf"\d|\b(?:one|{NUMBER_WORDS}|\w+ty|hundred|thousand|million"
    r"|dozen|half)",
    r".*(?:多少|哪一年)": r"[\d一两二三四五六七八九十百千万半]",
    r".*吗？": r"^[是否]\W*$",
    r"(?:Is|Does|Can|Was|Did)\b(?!.* or )": r"^(?:yes|no)\W*$",
    r"Who\b": r"^\S+(?: \S+){0,7}$",
}
_AGREEMENT = 0.6
_NEAR_DUPLICATE = 0.85


def question_key(question: str) -> str:
    return key(question)


def check_draft(question: str, answer: str, chunk: Chunk) -> str | None:
    """What can be told before the teacher spends time on a second answer."""
    if len(tokens(question)) < 3:
        return MALFORMED
    language = chunk_language(chunk)
    if _is_foreign(question, language):
        return FOREIGN
    if _POINTS_AT_TEXT.search(question):
        return DEPENDENT
    for opening, needed in _NEEDS.items() if language in ("en", "zh") else ():
        if re.match(opening, question) and not re.search(needed, answer, re.IGNORECASE):
            return MISFIT
    if is_yes_or_no(answer):
        return None if overlap(f"{chunk.section} {chunk.text}", question) >= 0.5 else UNGROUNDED
    if contains(question, answer):
        return GIVEAWAY
    return None if is_grounded(answer, chunk) else UNGROUNDED


def _is_foreign(question: str, language: str) -> bool:
    """A teacher strays into the language of its prompts. Others are too easily confused."""
    found = detect_language(question)
    return found != language and (language == "zh" or found in ("en", "zh"))


def agree(first: str, second: str) -> bool:
    return agreement(second, first) >= _AGREEMENT and is_yes_or_no(first) == is_yes_or_no(second)


def check_second_answer(
    question: str, first: str, second: str, excerpt: str, chunk: Chunk
) -> str | None:
    """Two answers from the same excerpt, one within the other, differ only in where they end."""
    nested = contains(excerpt, second) and (contains(first, second) or contains(second, first))
    if not agree(first, second):
        return (
            check_draft(question, second, chunk) if nested and not is_yes_or_no(first) else DISAGREE
        )
    return None if is_grounded(second, chunk) else UNGROUNDED


def check_posed(question: str, excerpt: str, chunk: Chunk) -> str | None:
    """For a question that was written to fit its reply."""
    from kb_distill.text.keywords import terms  # which brings scipy, and `review` needs none

    asked = set(terms(question))
    if len(asked) < 2 or "\n" in question:
        return MALFORMED
    if _is_foreign(question, chunk_language(chunk)):
        return FOREIGN
    if _POINTS_AT_TEXT.search(question):
        return DEPENDENT
    if agreement(question, excerpt) >= _AGREEMENT:
        return GIVEAWAY
    return None if asked & set(terms(f"{chunk.section or ''} {excerpt}")) else UNGROUNDED


def check_new(question: str, same_chunk: list[str], everywhere: set[str]) -> str | None:
    """Rewordings are sought within the chunk, and exact repeats (by key) in the whole store."""
    reworded = any(agreement(question, other) >= _NEAR_DUPLICATE for other in same_chunk)
    return DUPLICATE if reworded or question_key(question) in everywhere else None
