"""Takes out of an HTML tree what is not its text: scripts, navigation, hidden and struck text."""

import re
from collections.abc import Iterator
from itertools import islice

from lxml.html import HtmlElement

from kb_distill.documents.contents_titles import CONTENTS_TITLE
from kb_distill.documents.html_panels import open_panels
from kb_distill.documents.html_styles import STRUCK

# Not `head`: where a page has no <body> tag, the parser leaves its content in there.
_TAGS = re.compile(
    r"title|script|style|template|noscript|svg|iframe|select|dialog|rt|rp|annotation.*"
)
# Values of `role` and `epub:type`.
_ROLES = re.compile(
    r"navigation|banner|contentinfo|search|landmarks|page-list|lo[it]"
    r"|(?:doc-)?(?:toc|index|pagebreak|pagelist|backlink)"
)
# What Sphinx, DocBook, MediaWiki and Project Gutenberg call their furniture.
_CLASSES = re.compile(
    r"headerlink|navheader|navfooter|breadcrumbs?|mw-editsection|pagenum|linenos|lnum"
    # KaTeX and MathJax draw a formula beside its MathML.
    r"|katex-html|MJX-TEX|mjx-math"
)
_PROSE = 500  # more letters than a menu has outside its links
_HEADING = re.compile(r"h[1-6]|dt")
_WORDING = re.compile(r"h[1-6]|dt|td|th|summary|kbd|b|strong|em|i")
_LEAD_IN = re.compile(
    r"(?i)[:：]$|\b(?:following|below|these)\b[^.]*\.$|(?:以下|下列|如下)[^。]*。$"
)
_SIGNPOST = re.compile(
    r"(?i)(?:on|in) this \w+|(?:jump|skip|go) to|see also|(?:quick |related )?links|menu|navigation"
)
_EXTERNAL = re.compile(r"\w+:|//")


def prune(root: HtmlElement) -> None:
    open_panels(root)
    for main in root.xpath("(//main | //*[@role='main'])[1]"):
        # A page that marks its content has the site's furniture around it.
        around = {*main.iterancestors()}
        inside = {*main.iter("header", "footer", "aside")}
        for element in list(root.iter("header", "footer", "aside")):
            if element not in inside and element not in around:
                element.drop_tree()
    for element in [element for element in root.iterdescendants() if _is_furniture(element)]:
        element.drop_tree()
    for element in list(_contents(root)):
        title = element.getprevious()
        if title is not None and CONTENTS_TITLE.fullmatch(title.text_content().strip()):
            title.drop_tree()
        element.drop_tree()


def _is_furniture(element: HtmlElement) -> bool:
    if _TAGS.fullmatch(element.tag) or element.tag in STRUCK:
        return True
    # One that is never closed properly takes in the rest of the page.
    if element.tag == "nav" and _letters(element) - sum(map(_letters, element.iter("a"))) < _PROSE:
        return True
    if element.tag == "button" and not _is_wording(element):
        return True
    if not element.attrib:
        return False
    if element.get("href", "").startswith("#") and _is_anchor_sign(element):
        return True
    roles = f"{element.get('role', '')} {element.get('epub:type', '')}".split()
    return (
        (element.get("hidden", "until-found") != "until-found" and element.tag != "body")
        or any(map(_ROLES.fullmatch, roles))
        or any(map(_CLASSES.fullmatch, element.get("class", "").split()))
    )


def _is_anchor_sign(link: HtmlElement) -> bool:
    """The sign that site generators put beside a heading, as a link to it."""
    beside = _HEADING.fullmatch(link.getparent().tag) and _letters(link.getparent())
    return bool(beside) and link.text_content().strip() in ("¶", "#", "§", "🔗")


def _is_wording(button: HtmlElement) -> bool:
    """Whether a button is a word of a sentence, or a heading."""
    parent, before = button.getparent(), button.getprevious()
    beside = ((parent.text if before is None else before.tail) or "") + (button.tail or "")
    if parent.tag in ("pre", "code"):
        return False
    if any(map(str.isalpha, beside)):
        return True
    return before is None and button.getnext() is None and bool(_WORDING.fullmatch(parent.tag))


def _contents(root: HtmlElement) -> Iterator[HtmlElement]:
    introduced: set[HtmlElement] = set()
    for element in filter(_is_links, root.iterdescendants()):
        inherits = not introduced.isdisjoint(element.iterancestors())
        if not _is_named_contents(element) and (inherits or _is_introduced(element)):
            introduced.add(element)
        else:
            yield element


def _is_named_contents(element: HtmlElement) -> bool:
    return "toc" in (element.get("id"), *element.get("class", "").split())


def _is_links(element: HtmlElement) -> bool:
    """Whether it is a list of little but links to other places in the same book or site."""
    named = _is_named_contents(element)
    if not named and element.tag not in ("ul", "ol", "dl", "table"):
        return False
    links = [a for a in element.iter("a") if a.get("href") and not _EXTERNAL.match(a.get("href"))]
    if len(links) < (1 if named else 4):
        return False
    return sum(map(_letters, links)) > (0.5 if named else 0.9) * _letters(element)


def _is_introduced(element: HtmlElement) -> bool:
    """Whether the text before a list, or a table's own header, makes its links a statement."""
    if any((item.text or "").rstrip().endswith((":", "：")) for item in element.findall("li")):
        return True
    lead = ""
    for inner in [element, *islice(element.iterancestors(), 2)]:
        before, parent = inner.getprevious(), inner.getparent()
        if before is not None:
            lead = (before.tail or "").strip() or before.text_content().strip()
            break
        if parent is None or (lead := (parent.text or "").strip()):
            break
    if CONTENTS_TITLE.fullmatch(title := lead.rstrip(":： ")) or _SIGNPOST.fullmatch(title):
        return False
    return bool(_LEAD_IN.search(lead[-200:])) or bool(element.xpath("(tr | */tr)[1]/th[2]"))


def _letters(element: HtmlElement) -> int:
    return sum(map(str.isalpha, element.text_content()))
