"""Writes MathML on one line, as it would be typed."""

import re

from lxml.html import HtmlElement

from kb_distill.documents.exponents import grouped, lowered, raised

_UNSEEN = ("annotation", "annotation-xml", "mphantom")
# Function application, invisible times and comma, and the invisible plus of 1½.
_INVISIBLE = str.maketrans("\u2061\u2064", "  ", "\u2062\u2063")
_BELOW, _ABOVE = ("msub", "munder"), ("msup", "mover")
_BETWEEN = {"mtable": "; ", "mtr": ", ", "mlabeledtr": ", ", "mmultiscripts": " "}


def math_text(element: HtmlElement) -> str:
    tag = element.tag
    if tag in _UNSEEN:
        return ""
    if tag == "mspace":
        return " "
    if not len(element):
        text = element.text or element.get("alttext", "")
        return (text if tag == "mtext" else text.strip()).translate(_INVISIBLE)
    terms = [math_text(child) for child in element]
    match tag, terms:
        case "mfrac", [above, below]:
            if re.match(r"0(?![.\d])", element.get("linethickness", "")):
                return f" {grouped(above)} choose {grouped(below)} "
            # Set apart, or one and a half would be 11/2.
            return f" {grouped(above)}/{grouped(below)} "
        case _, [base, power] if tag in _ABOVE:
            return _base(base) + _power(power)
        case _, [base, index] if tag in _BELOW:
            return base + _index(index, base)
        case "msubsup" | "munderover", [base, index, power]:
            return _base(base) + _index(index, base) + _power(power)
        case "msqrt", _:
            return "√" + grouped("".join(terms).strip())
        case "mroot", [base, degree]:
            return f"{_base(base)}^(1/{grouped(degree)})"
        case "mfenced", _:
            inside = (element.get("separators", ",").strip()[:1]).join(terms)
            return element.get("open", "(") + inside + element.get("close", ")")
        case "menclose", _ if "strike" in element.get("notation", ""):
            return ""
    tails = [(child.tail or "").strip() for child in element]
    text = (element.text or "").strip() + _BETWEEN.get(tag, "").join(
        map(str.__add__, terms, tails, strict=True)
    )
    return text.strip() if tag == "math" else text


def _base(base: str) -> str:
    return base if base.strip().isalnum() else grouped(base.strip())


def _power(power: str) -> str:
    """In a formula a raised letter is never an ordinal's ending."""
    written = raised(power := power.strip(), before="x")
    return f"^{grouped(power)}" if written == power and any(map(str.isalnum, power)) else written


def _index(index: str, base: str) -> str:
    return lowered(index, base[-1:]) if index.isdecimal() else f"_{grouped(index.strip())}"
