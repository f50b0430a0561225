"""Whether a passage bears an answer out."""

from kb_distill.documents.chunk import Chunk
from kb_distill.evaluation.measures import words


def is_yes_or_no(answer: str) -> bool:
    return words(answer) in (["yes"], ["no"], ["是"], ["否"], ["是", "的"], ["不", "是"])


def contains(text: str, phrase: str) -> bool:
    """Whether the phrase's words stand in the text, together and in order."""
    wanted = " ".join(words(phrase))
    return bool(wanted) and f" {wanted} " in f" {' '.join(words(text))} "


def overlap(text: str, phrase: str) -> float:
    """The share of the phrase's words that are anywhere in the text."""
    wanted, present = words(phrase), set(words(text))
    return sum(word in present for word in wanted) / len(wanted) if wanted else 0.0


def is_grounded(answer: str, chunk: Chunk) -> bool:
    """An answer must be made of the passage's words; a longer one may add one in five of its own.

    A bare yes or no passes, since its words prove nothing either way.
    """
    text = f"{chunk.section or ''}\n{chunk.text}"
    copied = bool(answer.strip()) and answer.strip() in text
    return is_yes_or_no(answer) or copied or overlap(text, answer) >= 0.8
