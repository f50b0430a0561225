"""Reads HTML as a browser shows it. The EPUB, DOCX and reStructuredText readers end here too."""

import re
from html import escape
from pathlib import Path

from lxml import etree
from lxml.html import HtmlElement, HTMLParser

from kb_distill.core.chunk import Kind
from kb_distill.core.errors import KBError
from kb_distill.documents.exponents import lowered, raised
from kb_distill.documents.html_icons import name_icons
from kb_distill.documents.html_math import math_text
from kb_distill.documents.html_pruning import prune
from kb_distill.documents.html_styles import apply_styles
from kb_distill.documents.html_tables import holds_data, table_text
from kb_distill.documents.parts import Block, Heading, Part, Reading, not_followed
from kb_distill.text.sentences import CJK

_HEADING = re.compile(r"h[1-6]")
_BLOCK = re.compile(
    r"p|div|section|article|aside|main|header|footer|blockquote|center|address|figure|figcaption"
    r"|details|summary|form|fieldset|legend|hgroup|hr|ul|ol|dl|dd|dt|table|caption|tr|td|th"
)
_LINE_BREAK = "\0"  # no parsed text holds one
_WRAP_IN_CHINESE = re.compile(rf"(?<=[{CJK}])[ \t]*\n\s*(?=[{CJK}])")
# U+0336 strikes out the character before it.
_UNPRINTED = re.compile("[\xad\u200b\ufeff]|.\u0336")
_PREFIX = re.compile(
    r"""xmlns:(\w+)\s*=\s*["']http://www\.w3\.org/(?:1999/xhtml|1998/Math/MathML|2000/svg)"""
)
_DOCUMENT = re.compile(r"(?i)(?!//)[^:?#]+\.(?:[sx]?html?|pdf|txt)(?:[?#].*)?")
_SERVER_INCLUDE = re.compile(r'<!--#include +\w+="([^"<>]+)"')
_VERSE_CHARS = 100
_ROMAN = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


def read_web_page(text: str, path: Path) -> Reading:
    """With a warning about the files of its own site that the page shows inside itself."""
    root = parse_html(text, path)
    framed = [
        f"{name} (line {frame.sourceline})"
        for frame in root.iter("frame", "iframe", "embed", "object")
        if _DOCUMENT.fullmatch(name := frame.get("src") or frame.get("data", ""))
    ]
    return Reading(parts_of(root), not_followed(path, framed + _SERVER_INCLUDE.findall(text)))


def read_html(text: str, path: Path, css: str = "") -> list[Part]:
    """`css` is the text of any style sheets that come with the page, as in an EPUB."""
    return parts_of(parse_html(text, path), css)


def parse_html(text: str, path: Path) -> HtmlElement:
    """An HTML parser knows only HTML's own entities, and loads nothing, so it reads XHTML too."""
    if text.lstrip().startswith("<?xml"):
        text = re.sub(r"<!\[CDATA\[(.*?)(?:]]>|\Z)", lambda data: escape(data[1]), text, flags=re.S)
    if prefixes := set(_PREFIX.findall(text)):
        text = re.sub(r"(</?)(\w+):", lambda tag: tag[1] if tag[2] in prefixes else tag[0], text)
    # The parser drops whatever follows the end tags, where a browser shows it.
    text = re.sub(r"(?i)</(?:body|html)\s*>", "", text)
    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(text.encode() or b" ", parser)
    if root is None:
        return parser.makeelement("html")
    if fatal := parser.error_log.filter_from_fatals():
        raise KBError(f"{path} is damaged ({fatal[0].message.strip()}). Export it again.")
    return root


def parts_of(root: HtmlElement, css: str = "") -> list[Part]:
    apply_styles(root, css)
    name_icons(root)
    prune(root)
    # Old pages leave these open, so that they nest thousands deep.
    etree.strip_tags(root, "font", "b", "i")
    flow = _Flow()
    flow.read_inside(root)
    flow.end_block()
    return flow.parts


def _text_of(element: HtmlElement) -> str:
    """All of an element's text, on one line."""
    flow = _Flow()
    flow.read_inside(element)
    flow.end_block()
    return " ".join(word for part in flow.parts for word in part.text.split())


class _Flow:
    """Gathers text until an element ends the block."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self._pieces: list[str] = []
        self._marker = ""  # of a list item that has had no text yet
        self._depth = 0
        self._gap = "\n\n"

    def read_inside(self, element: HtmlElement) -> None:
        self._write(element.text)
        number = _number(element.get("start"), 1)
        for child in element:
            if child.tag == "li":
                number = _number(child.get("value"), number)
                self._read_item(child, _marker(child, number))
                number += 1
            else:
                self._read(child)
            self._write(child.tail)

    def _write(self, text: str | None) -> None:
        if text:
            self._pieces.append(text)

    def end_block(self) -> None:
        text = _WRAP_IN_CHINESE.sub("", _UNPRINTED.sub("", "".join(self._pieces)))
        self._pieces = []
        lines = (" ".join(line.split()) for line in text.split(_LINE_BREAK))
        if text := re.sub(r"\n{3,}", "\n\n", "\n".join(lines).strip()):
            self._add(self._marker + text, "item" if self._depth else "prose")

    def _add(self, text: str, kind: Kind) -> None:
        last = self.parts[-1] if self.parts else None
        in_list = self._marker and isinstance(last, Block) and last.kind == "item"
        self.parts.append(Block(text, kind, "\n" if in_list else self._gap))
        self._marker, self._gap = "", "\n\n"

    def _read(self, element: HtmlElement) -> None:
        tag = element.tag
        if tag == "br":
            self._pieces.append(_LINE_BREAK)
        elif tag == "math":
            self._read_math(element)
        elif (tag == "sub" or _is_raised(element)) and len(element.text_content()) < _VERSE_CHARS:
            # Or 750 with note 1 would be 7501.
            write = lowered if tag == "sub" else raised
            self._write(write(element.text_content(), self._before()))
        elif tag == "input" and element.get("type") in ("submit", "button", "reset"):
            self._write(element.get("value") if (element.tail or "").strip() else "")
        elif tag == "input" and element.get("type") == "checkbox":
            self._pieces.append("☐ " if element.get("checked") is None else "☒ ")
        elif _HEADING.fullmatch(tag):
            self.end_block()
            if title := _text_of(element):
                self.parts.append(Heading(title, _number(element.get("aria-level"), int(tag[1]))))
        elif tag == "pre":
            self._read_code(element)
        elif tag == "table" and holds_data(element):
            self._read_table(element)
        elif _BLOCK.fullmatch(tag):
            self._read_block(element)
        else:
            self.read_inside(element)

    def _before(self) -> str:
        return self._pieces[-1][-1].replace(_LINE_BREAK, "") if self._pieces else ""

    def _read_math(self, element: HtmlElement) -> None:
        # A fraction must not run into the whole number before it.
        apart = " " if element.get("display") == "block" or self._before().isdigit() else ""
        self._write(apart + math_text(element) + apart)

    def _read_block(self, element: HtmlElement) -> None:
        self.end_block()
        if element.tag == "p" and element.getparent().tag != "dd":
            self._gap = "\n\n"
        self.read_inside(element)
        # Lines of verse, and a term above its definition, are not paragraphs.
        length = len("".join(self._pieces).strip())
        is_line = element.tag in ("div", "dt") and 0 < length < _VERSE_CHARS
        self.end_block()
        self._gap = "\n" if is_line else "\n\n"

    def _read_item(self, item: HtmlElement, marker: str) -> None:
        self.end_block()
        self._marker = "  " * self._depth + marker
        self._depth += 1
        self.read_inside(item)
        self.end_block()
        self._depth -= 1
        self._marker = ""

    def _read_code(self, element: HtmlElement) -> None:
        self.end_block()
        for line_break in element.iter("br"):
            line_break.tail = "\n" + (line_break.tail or "")
        for power in element.iter("sup"):
            power.text = raised(power.text or "", before="")
        if code := element.text_content().replace("\xa0", " ").lstrip("\n").rstrip():
            self._add(code, "code")

    def _read_table(self, table: HtmlElement) -> None:
        for caption in table.findall("caption"):
            self._read_block(caption)
        self.end_block()
        self._gap = "\n\n"
        if text := table_text(table, _text_of):
            self._add(text, "table")


def _marker(item: HtmlElement, number: int) -> str:
    """A converter gives `data-label` where the number is not one that HTML can count."""
    if label := item.get("data-label"):
        return f"{label} "
    if (parent := item.getparent()).tag != "ol":
        return "- "
    style, label = parent.get("type", "1"), str(number)
    if style in ("a", "A") and 0 < number <= 26:
        label = chr(ord("a") + number - 1)
    elif style in ("i", "I") and 0 < number < 40:
        label = "x" * (number // 10) + _ROMAN[number % 10]
    return f"{label.upper() if style.isupper() else label}. "


def _is_raised(element: HtmlElement) -> bool:
    return element.tag == "sup" or "noteref" in element.get("epub:type", element.get("role", ""))


def _number(attribute: str | None, default: int) -> int:
    return int(attribute) if attribute and attribute.isdecimal() and len(attribute) < 9 else default
