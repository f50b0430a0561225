"""Gives words to the pictures that stand for words: a tick in a cell, an icon in a sentence."""

import re

from lxml import etree
from lxml.html import HtmlElement

_TICKS = {"check", "checked", "checkmark", "tick", "yes", "done", "true"}
_CROSSES = {"x", "xmark", "times", "cross", "close", "no", "false", "cancel", "remove", "unchecked"}
_ICON_CLASS = re.compile(r"icon|\b(?:fa|bi|mdi|ti|la|ri|pi|ph|lucide|feather)-")
_HAS_CONTENT = etree.XPath("boolean(.//td or .//text()[normalize-space()][not(ancestor::svg)])")
# What editors and converters write where there was no label.
_UNSAID = re.compile(
    r"(?i)\S+\.(?:png|jpe?g|gif|svg|webp)|\W*(?:image|img|picture|icon|alt text)"
    r"(?: ?\d+| not found)?\W*"
)
_LONGEST = 40  # more is the description of a picture


def tick_or_cross(name: str) -> str:
    """The sign for an icon called `fa-check`, `red_x.png` or the like; empty for any other."""
    words = set(re.findall("[a-z]+", name.lower()))
    tick, cross = bool(words & _TICKS), bool(words & _CROSSES)
    return "" if tick == cross else "✓" if tick else "✗"


def picture_text(label: str, name: str, *, in_cell: bool, in_sentence: bool) -> str:
    """`label` is what the author wrote for those who cannot see it, and `name` is its file's."""
    label = "" if _UNSAID.fullmatch(label) else label
    if in_cell:
        named = "" if name.startswith("data:") else tick_or_cross(name.rpartition("/")[2])
        return label or named
    return label if in_sentence and len(label) <= _LONGEST else ""


def name_icons(root: HtmlElement) -> None:
    for cell in list(root.iter("td", "th")):
        if (cell.text or "").strip() or _HAS_CONTENT(cell):
            continue
        for element in cell.iter():
            if text := _cell_icon(element):
                cell.text, cell[:] = text, []
                break
    for picture in list(root.iter("img", "svg")):
        before = picture.getprevious()
        lead = (picture.getparent().text if before is None else before.tail) or ""
        label = _label(picture)
        # Sphinx, MediaWiki and WordPress draw formulas as pictures, with their source as `alt`.
        if not re.search("math|latex", picture.get("class", "")):
            label = picture_text(label, "", in_cell=False, in_sentence=bool(lead.strip()))
        if label and "hidden" not in picture.attrib and "mwe-" not in picture.get("class", ""):
            picture.tail = label + (picture.tail or "")


def _cell_icon(element: HtmlElement) -> str:
    if "hidden" in element.attrib:
        return ""
    if element.tag == "img":
        return picture_text(_label(element), element.get("src", ""), in_cell=True, in_sentence=True)
    name = " ".join(element.get(key, "") for key in ("class", "data-icon", "href", "xlink:href"))
    is_icon = element.tag in ("i", "svg", "use", "td") or _ICON_CLASS.search(name)
    # Font Awesome gives sizes as fa-2x.
    return _label(element) or (tick_or_cross(re.sub(r"\dx", "", name)) if is_icon else "")


def _label(element: HtmlElement) -> str:
    labels = (element.get(name) for name in ("alt", "aria-label", "title"))
    label = next(filter(None, labels), element.findtext("title") or "")
    return " ".join(label.split())
