"""Opens what a click would show: an accordion's answers, and the tabs that are not in front."""

import re
from itertools import islice

from lxml.html import HtmlElement

_PANEL = re.compile(
    r"(?i)accordion|collaps|panel|answer|faq|spoiler|expand|tab-?(?:pane|content|item)|mathml"
)
_POP_UP = re.compile(r"(?i)menu|modal|dialog|listbox|dropdown|popup|cookie|nav|search")
_POINTERS = ("aria-controls", "data-target", "data-bs-target", "onclick", "href")
_OPENERS = f"//*[@{' or @'.join(_POINTERS)}]"


def open_panels(root: HtmlElement) -> None:
    openers: dict[str, HtmlElement] = {}
    hidden = root.xpath("//*[@hidden or @role='tabpanel']")
    for opener in root.xpath(_OPENERS) if hidden else ():
        for name in _POINTERS:
            target = opener.get(name, "")
            if name != "href" or target.startswith("#"):
                openers |= dict.fromkeys(re.findall(r"[\w:-]+", target), opener)
    titles = set()
    for element in hidden:
        opener = openers.pop(element.get("id", ""), None)
        if _POP_UP.search(_names(element)) and element.get("role") != "tabpanel":
            continue
        if opener is not None or _PANEL.search(_names(element)) or _follows_opener(element):
            element.attrib.pop("hidden", None)
            titles |= {opener, element.getprevious()}
            if opener is not None and opener.get("role") == "tab":
                # Or nothing would say which tab the text is under.
                label = element.makeelement("div")
                label.text, label.tail, element.text = opener.text_content(), element.text, None
                element.insert(0, label)
                opener.set("role", "navigation")
    for button in list(root.iter("button")):
        if button.get("role") != "navigation" and (button in titles or _opens_panel(button)):
            button.tag = "div" if button.getparent().tag in ("div", "body") else "span"


def _names(element: HtmlElement) -> str:
    return " ".join(element.get(name, "") for name in ("class", "id", "role"))


def _follows_opener(element: HtmlElement) -> bool:
    before = element.getprevious()
    if before is None or (before.tail or "").strip():
        return False
    return (
        (before.tag == "dt" and element.tag == "dd")
        or _is_question(before)
        or any(map(_is_opener, islice(before.iter(), 5)))
    )


def _is_opener(element: HtmlElement) -> bool:
    clicked = "aria-expanded" in element.attrib or "onclick" in element.attrib
    named = re.search(r"(?i)accordion|collaps|toggle|question", element.get("class", ""))
    return bool(clicked or named or element.tag == "button")


def _opens_panel(button: HtmlElement) -> bool:
    """Then it is the question, or the title, of what follows."""
    return (
        "aria-expanded" in button.attrib
        or bool(re.search(r"(?i)accordion|collaps|faq|question", _names(button)))
        or _is_question(button)
    )


def _is_question(element: HtmlElement) -> bool:
    return element.text_content().rstrip(" \n\t+▸▼").endswith(("?", "？"))
