"""Corrects a Word document where anydoc would read something other than what Word shows."""

import re
from itertools import islice

from lxml import etree

from kb_distill.documents.office.package import (
    Element,
    Package,
    add,
    attribute,
    is_on,
    local_name,
    remove,
)
from kb_distill.documents.office.runs import LABEL, LABEL_END, shift_of, shown
from kb_distill.documents.office.word_numbers import Numbers
from kb_distill.documents.office.word_styles import Properties, Styles

_GENERATED = re.compile(r"toc .*|index .*|table of figures")
# The title goes above the first level of headings.
_STYLE_NAMES = {"title": "heading 0", "code": "Source Code"}
_OUT_OF_FORCE = ("strike", "dstrike", "vanish")
_SYMBOL_CODE = r"(?i)(?:00|f0)?[2-9a-f][0-9a-f]|(?:0[1-9a-f]|[1-9a-ce][0-9a-f])[0-9a-f]{2}"
_CHARACTERS = {"noBreakHyphen": "-", "tab": "\t"}
# Fields that have no stored result: a symbol, a phonetic guide over its characters, a fraction.
_SYMBOL = re.compile(r'\s*SYMBOL +(\d{1,4})\b(?:.*\\f *"([^"]*)")?')
_GUIDED = re.compile(r"(?i)\s*EQ .*\\s\\(?:up|do) *\d+\([^()]*\)[,;]([^()]*)\)")
_FRACTION = re.compile(r"(?i)\s*EQ +\\f *\((\w+)[,;](\w+)\)\s*$")


def correct_word(package: Package) -> None:
    styles = Styles(package)
    numbers = Numbers(package, styles)
    embedded: list[str] = []
    for root in package.named("document", "footnotes", "endnotes").values():
        _unwrap(root)
        for paragraph in list(root.iter(_in(root, "p"))):
            _correct_paragraph(paragraph, styles, numbers)
        embedded += map(_place, root.iter("{*}altChunk", "{*}OLEObject"))
    package.left_out("embedded documents or old-style equations", embedded)
    # The labels are in the text by now, and anydoc would put its own before a heading's.
    for root in package.named("numbering").values():
        for kind in root.iter("{*}numFmt"):
            if attribute(kind) != "none":
                kind.set(_in(kind, "val"), "bullet")
    for key, style in styles.by_id.items():
        if name := _STYLE_NAMES.get(styles.name(key)):
            style.find("{*}name").set(_in(style, "val"), name)
        elif styles.name(key) == "subtitle":  # often based on the title, which it would replace
            etree.strip_elements(style, "{*}basedOn", "{*}outlineLvl")
        # Struck runs are gone by now, and anydoc would strike more by its own rules.
        etree.strip_elements(style, "{*}rPr")


def _unwrap(root: Element) -> None:
    """anydoc passes over rows inside a content control, and the characters under a guide."""
    for row in root.xpath("//*[local-name()='trPr'][*[local-name()='del']]/.."):
        remove(row)
    for guide in list(root.iter("{*}ruby")):
        outer = guide.getparent()
        following = [*guide.iterfind("{*}rubyBase/*"), etree.Element(outer.tag)]
        following[-1].extend(list(guide.itersiblings()))
        for run in reversed(following):
            outer.addnext(run)
        remove(guide)
    # Text boxes are saved twice, which would count their numbered paragraphs twice.
    for fallback in list(root.iter("{*}Fallback")):
        if fallback.getparent().find("{*}Choice//{*}txbxContent") is not None:
            remove(fallback)
    etree.strip_elements(root, "{*}sdtPr", "{*}sdtEndPr", "{*}moveFrom")
    etree.strip_tags(root, "{*}sdt", "{*}sdtContent", "{*}customXml")


def _correct_paragraph(paragraph: Element, styles: Styles, numbers: Numbers) -> None:
    settings = styles.of_paragraph(paragraph)
    style = attribute(settings.get("pStyle"))
    if _GENERATED.fullmatch(styles.name(style)):
        remove(paragraph)
        return
    runs = [
        run for run in paragraph.iter("{*}r") if next(run.iterancestors(paragraph.tag)) is paragraph
    ]
    _fill_fields(runs)
    for run in runs:
        _correct_run(run, styles.of_run(run, style))
    has_text = any(text.text for text in paragraph.iter("{*}t"))
    mark = styles.of_run(paragraph.find("{*}pPr"), style) if settings else {}
    # A paragraph that is hidden or deleted takes no number. One that is struck out keeps its own.
    if not has_text and (is_on(mark.get("vanish")) or "del" in mark or "moveFrom" in mark):
        return
    if (label := numbers.next_label(settings)) and has_text:
        run = add(paragraph, "r")
        add(run, "t", f"{LABEL}{label}{LABEL_END}")
        paragraph.insert(0, run)
    if style not in styles.by_id and (level := re.fullmatch(r"(?i)heading([1-9])", style or "")):
        outline = add(paragraph.find("{*}pPr"), "outlineLvl")
        outline.set(_in(paragraph, "val"), str(int(level[1]) - 1))


def _correct_run(run: Element, settings: Properties) -> None:
    gone = any(is_on(settings.get(name)) for name in _OUT_OF_FORCE)
    font = attribute(settings.get("rFonts"), "ascii") or attribute(settings.get("rFonts"), "hAnsi")
    shift = shift_of(attribute(settings.get("vertAlign")))
    for child in list(run):
        name = local_name(child)
        if gone and name not in ("fldChar", "instrText"):  # or a field would be left open
            run.remove(child)
        elif name == "t":
            child.text = shown(child.text or "", font or "", shift)
        elif name == "sym" and re.fullmatch(_SYMBOL_CODE, attribute(child, "char") or ""):
            character = chr(int(attribute(child, "char") or "", 16))
            run.replace(
                child, add(run, "t", shown(character, attribute(child, "font") or "", shift))
            )
        elif name in _CHARACTERS:
            run.replace(child, add(run, "t", shown(_CHARACTERS[name], shift=shift)))
        elif name == "pict":
            for art in child.iterfind(".//{*}textpath[@string]"):
                child.addprevious(add(run, "t", f" {art.get('string')} "))


def _fill_fields(runs: list[Element]) -> None:
    """Writes out the fields for which Word stores no result."""
    unfinished: list[tuple[Element, list[str]]] = []
    for child in [child for run in runs for child in run.iter("{*}fldChar", "{*}instrText")]:
        kind = attribute(child, "fldCharType")
        if kind == "begin":
            unfinished.append((child, []))
        elif unfinished and kind is None:
            unfinished[-1][1].append(child.text or "")
        elif unfinished and kind == "end":
            start, code = unfinished.pop()
            if result := _result(start, "".join(code)[:500]):
                child.addnext(add(child.getparent(), "t", result))


def _result(start: Element, code: str) -> str:
    if (box := start.find("{*}ffData/{*}checkBox")) is not None:
        states = [*box.iterfind("{*}checked"), *box.iterfind("{*}default"), None]
        return "☒ " if is_on(states[0]) else "☐ "
    if (menu := start.find("{*}ffData/{*}ddList")) is not None:
        entries = {str(n): attribute(e) for n, e in enumerate(menu.iterfind("{*}listEntry"))}
        return entries.get(attribute(menu.find("{*}result")) or "0") or ""
    if symbol := _SYMBOL.match(code):
        return shown(chr(max(32, int(symbol[1]))), symbol[2] or "")
    if guided := _GUIDED.match(code):
        return guided[1]
    return " {}/{}".format(*found.groups()) if (found := _FRACTION.match(code)) else ""


def _place(element: Element) -> str:
    """Some words to search for, since a Word file has no pages."""
    paragraph = next(element.iterancestors("{*}p"), element)
    nearby = [paragraph, *islice(paragraph.itersiblings(preceding=True), 5)]
    texts = ("".join(text.text or "" for text in near.iter("{*}t")) for near in nearby)
    words = re.sub("[\ufdd0-\ufdef]", " ", next(filter(None, texts), "")[:40]).strip()
    return f'one near "{words}"' if words else "one with no text before it"


def _in(element: Element, name: str) -> str:
    """A name in the element's namespace."""
    return str(etree.QName(etree.QName(element).namespace, name))
