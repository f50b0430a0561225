"""Takes out of an HTML tree what is not its text: scripts, navigation, contents, page numbers."""

import re

from lxml.html import HtmlElement

from kb_distill.documents.contents_titles import CONTENTS_TITLE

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
)
_PROSE = 500  # more letters than a menu has outside its links
_UNSEEN = re.compile(r"display\s*:\s*none", re.I)
_EXTERNAL = re.compile(r"\w+:|//")


def prune(root: HtmlElement) -> None:
    for main in root.xpath("(//main | //*[@role='main'])[1]"):
        # A page that marks its content has the site's furniture around it.
        around = {*main.iterancestors()}
        inside = {*main.iter("header", "footer", "aside")}
        for element in list(root.iter("header", "footer", "aside")):
            if element not in inside and element not in around:
                element.drop_tree()
    for element in [element for element in root.iterdescendants() if _is_furniture(element)]:
        element.drop_tree()
    for element in [element for element in root.iterdescendants() if _is_contents(element)]:
        title = element.getprevious()
        if title is not None and CONTENTS_TITLE.fullmatch(title.text_content().strip()):
            title.drop_tree()
        element.drop_tree()


def _is_furniture(element: HtmlElement) -> bool:
    if _TAGS.fullmatch(element.tag):
        return True
    # One that is never closed properly takes in the rest of the page.
    if element.tag == "nav" and _letters(element) - sum(map(_letters, element.iter("a"))) < _PROSE:
        return True
    if element.tag == "button":
        # An accordion's button is its question.
        return element.get("aria-expanded") is None
    if not element.attrib:
        return False
    roles = f"{element.get('role', '')} {element.get('epub:type', '')}".split()
    hidden = element.get("hidden") in ("", "hidden") or _UNSEEN.search(element.get("style", ""))
    return (
        bool(hidden and "tabpanel" not in roles and element.tag != "body")
        or any(map(_ROLES.fullmatch, roles))
        or any(map(_CLASSES.fullmatch, element.get("class", "").split()))
    )


def _is_contents(element: HtmlElement) -> bool:
    """Whether it is a list of little but links to other places in the same book or site."""
    named = "toc" in (element.get("id"), *element.get("class", "").split())
    if not named and element.tag not in ("ul", "ol", "dl", "table"):
        return False
    links = [a for a in element.iter("a") if a.get("href") and not _EXTERNAL.match(a.get("href"))]
    if len(links) < (1 if named else 4):
        return False
    return sum(map(_letters, links)) > (0.5 if named else 0.9) * _letters(element)


def _letters(element: HtmlElement) -> int:
    return sum(map(str.isalpha, element.text_content()))
