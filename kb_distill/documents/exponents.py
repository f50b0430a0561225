"""Writes raised and lowered text on the line, so that 10⁻³ is not read as a range from 10 to 3."""

import re

_RAISED = str.maketrans("0123456789+-−–‐‑()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁻⁻⁽⁾")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# An exponent, an ion's charge, or the marks of notes.
_FIGURES = re.compile(r"[-+−–‐‑()\d][-+−–‐‑()\d, ]*")
# Ordinals and abbreviations in English and the Romance languages, and signs that are raised anyway.
_READS_LEVEL = re.compile(r"st|nd|rd|th|[eè]re?|[eè]me|es?|[oa]s?|me|lle|r|TM|SM|\W+|\[.*]")
_LONGEST = 20  # more is small print, not an exponent


def raised(text: str, before: str) -> str:
    """`before` is the character that the text follows."""
    core = text.strip()
    if not core or len(core) > _LONGEST:
        return text
    if _FIGURES.fullmatch(core):
        return text.translate(_RAISED)
    if not before.strip() or _READS_LEVEL.fullmatch(core):
        return text
    return text.replace(core, f"^{grouped(core)}")


def lowered(text: str, before: str) -> str:
    """People type CO2, so figures are lowered only where they would join or divide a number."""
    in_number = before.isdigit() or before in ("/", "⁄")
    return text.translate(_LOWERED) if in_number else text


def grouped(term: str) -> str:
    """The term, in brackets if an operator beside it would take only a part."""
    whole = re.fullmatch(r"[-−]?(?:[\d.,]+|[^\W\d_]+)[⁰¹²³⁴-⁹]*|\([^()]*\)|.?", term)
    return term if whole else f"({term})"
