"""Turns the CSS that changes what a page says into plain tags: hidden, struck, raised, symbols."""

import re
from collections.abc import Iterator
from functools import lru_cache

import cssselect2
import tinycss2
from lxml.html import HtmlElement

from kb_distill.documents.symbol_fonts import as_shown, symbol_font

STRUCK = ("s", "del", "strike")

_Style = dict[str, str]

_MATTERS = re.compile(
    r"(?i)none|hidden|through|super|sub|symbol|dings|mso-hide|(?:size|opacity)\s*:\s*0"
)
_PROPERTIES = re.compile(
    r"display|visibility|text-decoration(?:-line)?|vertical-align|font-family|mso-hide"
)
_ZERO = re.compile(r"0(?:\.0+)?(?:[a-z]+|%)?")
_NAME = re.compile(r"[\w-]+")
# Bootstrap's and Tailwind's, whose style sheets are other files.
_STRUCK_CLASSES = {"line-through", "text-decoration-line-through", "strikethrough"}
_MAX_RULES = 1000  # each may have to be tried on every element


def apply_styles(root: HtmlElement, css: str = "") -> None:
    """Afterwards `hidden`, `del`, `sup` and `sub` say all that the styles did."""
    from_sheets = _from_sheets(root, css)
    fonts: dict[HtmlElement, str] = {}
    for element in list(root.iter()):
        style = from_sheets.get(element, {}) | _own_style(element)
        family = style.get("font-family", "").partition(",")[0]
        if font := symbol_font(family) if family else fonts.get(element.getparent()):
            fonts[element] = font
            element.text = as_shown(element.text or "", font)
            for child in element:
                child.tail = as_shown(child.tail or "", font)
        if not style or element.tag in ("html", "body"):
            continue
        blank = _strikes(style) or style.get("visibility") == "hidden"
        if blank and element.tag in ("td", "th", "li"):
            # Its place keeps the columns in line, and the later items' numbers.
            element.text, element[:] = "", []
        elif _hides(style, element):
            element.set("hidden", "")
        elif _strikes(style):
            element.tag = "del"
        elif element.tag in ("span", "font", "a") and (tag := _script(style)):
            element.tag = tag


def has_effect(element: HtmlElement) -> bool:
    """Whether the element's own attributes change what its text says."""
    style = _own_style(element)
    font = symbol_font(style.get("font-family", "").partition(",")[0])
    hidden = "hidden" in element.attrib or _hides(style, element)
    return bool(hidden or font or _strikes(style) or _script(style))


def _hides(style: _Style, element: HtmlElement) -> bool:
    # Layouts set these to zero too: round boxes that undo it, and on what is about to fade in.
    blanked = any(_ZERO.fullmatch(style.get(name, "")) for name in ("font-size", "opacity"))
    animated = any(name.startswith(("trans", "animation")) for name in style) or any(
        name.startswith("data-") for name in element.attrib
    )
    return (
        style.get("display") == "none"
        or style.get("visibility") in ("hidden", "collapse")
        or style.get("mso-hide") == "all"
        or (blanked and not animated and not len(element))
    )


def _strikes(style: _Style) -> bool:
    return "line-through" in style.get("text-decoration", "")


def _script(style: _Style) -> str | None:
    return {"super": "sup", "sub": "sub"}.get(style.get("vertical-align", ""))


def _own_style(element: HtmlElement) -> _Style:
    style = {"font-family": face} if (face := element.get("face")) else {}
    if not _STRUCK_CLASSES.isdisjoint(element.get("class", "").split()):
        style["text-decoration"] = "line-through"
    written = element.get("style", "")
    matters = _MATTERS.search(written) or _PROPERTIES.search(written)
    return style | _declared(written) if matters else style


def _declared(source: str | list) -> _Style:
    return {
        found.lower_name.removesuffix("-line"): tinycss2.serialize(found.value).strip().lower()
        for found in tinycss2.parse_blocks_contents(source, skip_comments=True)
        if found.type == "declaration"
    }


def _from_sheets(root: HtmlElement, css: str) -> dict[HtmlElement, _Style]:
    own = (x.text or "" for x in root.iter("style") if x.get("media", "").strip() != "print")
    rules = [*_sheet(css), *_sheet("\n".join(own))]
    if not any(_MATTERS.search(" ".join(style.values())) for _, style, _ in rules):
        return {}
    # What another rule or a script can show is a tab or a panel, or is for another size of screen.
    showing = [selector for selector, style, _ in rules if style.get("display", "none") != "none"]
    showing += [selector for selector, style, _ in rules if style.get("visibility") == "visible"]
    shown = set(_NAME.findall(" ".join([*showing, *root.xpath("//script/text()")])))
    matcher = cssselect2.Matcher()
    # A pseudo-class is a passing state, and it or `~` takes a search among the siblings.
    plain = [(s, style) for s, style, always in rules if always and not re.search("[:~]", s)]
    for selector, style in plain[:_MAX_RULES]:
        if not shown.isdisjoint(_NAME.findall(selector)[-1:]):
            style = {name: style[name] for name in style.keys() - {"display", "visibility"}}
        for compiled in _compiled(selector):
            matcher.add_selector(compiled, style)
    styles: dict[HtmlElement, _Style] = {}
    for wrapper in cssselect2.ElementWrapper.from_html_root(root).iter_subtree():
        for *_, style in matcher.match(wrapper):
            styles.setdefault(wrapper.etree_element, {}).update(style)
    return styles


@lru_cache(maxsize=4)  # a book's chapters share theirs
def _sheet(css: str) -> list[tuple[str, _Style, bool]]:
    return list(_rules(tinycss2.parse_stylesheet(css, skip_comments=True), always=True))


@lru_cache(maxsize=_MAX_RULES)
def _compiled(selector: str) -> list:
    try:
        return cssselect2.compile_selector_list(selector)
    except cssselect2.SelectorError:
        return []  # a browser passes over it too


def _rules(nodes: list, always: bool) -> Iterator[tuple[str, _Style, bool]]:
    """Each selector, its style, and whether it holds on every screen."""
    for node in nodes:
        if node.type == "qualified-rule":
            style = {k: v for k, v in _declared(node.content).items() if _PROPERTIES.fullmatch(k)}
            for selector in tinycss2.serialize(node.prelude).split(",") if style else ():
                yield selector, style, always
        elif node.type == "at-rule" and node.content:
            yield from _rules(tinycss2.parse_rule_list(node.content), always=False)
