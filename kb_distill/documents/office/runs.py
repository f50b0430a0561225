"""Writes into a run's text what its formatting means, since anydoc keeps only the text.

The marks are Unicode's noncharacters, which are set aside for such use within a program.
"""

from kb_distill.documents.symbol_fonts import as_shown

RAISED, RAISED_END, LOWERED, LOWERED_END, LABEL, LABEL_END = map(chr, range(0xFDD0, 0xFDD6))


def shown(text: str, font: str = "", shift: float = 0) -> str:
    """The characters that Symbol or Wingdings draws, marked if `shift` raises or lowers them."""
    text = as_shown(text, font)
    if not shift or not text.strip():
        return text
    return f"{RAISED}{text}{RAISED_END}" if shift > 0 else f"{LOWERED}{text}{LOWERED_END}"


def shown_private(text: str, font: str) -> str:
    """For a font that is named for the private characters alone."""
    return "".join(as_shown(c, font) if c >= "\uf000" else c for c in text)


def shift_of(alignment: str | None) -> int:
    return {"superscript": 1, "subscript": -1}.get(alignment or "", 0)
