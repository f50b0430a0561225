"""Corrects an OpenDocument text where anydoc would read something other than Writer shows."""

from lxml import etree

from kb_distill.documents.office.package import Element, Package, add, attribute, local_name, locked
from kb_distill.documents.office.runs import shown

_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_GENERATED = ("table-of-content", "alphabetical-index", "illustration-index", "table-index")
_SHAPES = ("custom-shape", "rect", "ellipse", "caption")
_MAX_DEPTH = 50  # of styles based on styles

Settings = dict[str, str]


def correct_opendocument(package: Package) -> None:
    for manifest in package.named("manifest").values():
        if manifest.find(".//{*}encryption-data") is not None:
            raise locked(package.path)
    roots = [package.parts[name] for name in ("styles.xml", "content.xml") if name in package.parts]
    styles = _styles(roots)
    for body in [body for root in roots for body in root.iterfind("{*}body/{*}text")]:
        etree.strip_elements(body, *(f"{{*}}{name}" for name in _GENERATED), with_tail=False)
        etree.strip_elements(body, "{*}ruby-text", "{*}annotation", with_tail=False)
        etree.strip_tags(body, "{*}numbered-paragraph")
        _correct_text(body, styles, {})
        package.left_out("embedded documents or charts", _embedded(body, package))
        for shape in list(body.iter(*(f"{{*}}{name}" for name in _SHAPES))):
            content = list(shape)
            add(shape, "text-box").extend(content)
            shape.tag = etree.QName(etree.QName(shape).namespace, "frame")
        # anydoc finds a frame only inside a paragraph, and not one that is anchored to its page.
        for frame in list(body.iterchildren("{*}frame", "{*}g", "{*}a")):
            frame.addprevious(paragraph := etree.Element(f"{_TEXT}p"))
            paragraph.append(frame)


def _embedded(body: Element, package: Package) -> list[str]:
    """The names of the frames that hold an object other than a formula."""
    formulas = package.named("math")
    return [
        attribute(held.getparent(), "name") or "one without a name"
        for held in body.iter("{*}object", "{*}object-ole")
        if f"{(attribute(held, 'href') or '').strip('./')}/content.xml" not in formulas
    ]


def _styles(roots: list[Element]) -> dict[tuple[str | None, str | None], Settings]:
    """By family and name, with what each inherits."""
    fonts = {
        attribute(face, "name"): (attribute(face, "font-family") or "").strip("'\"")
        for root in roots
        for face in root.iter("{*}font-face")
    }
    defined = {
        (attribute(style, "family"), attribute(style, "name")): style
        for root in roots
        for style in root.iterfind("*/{*}style")
    }
    styles = {}
    for family, name in defined:
        settings: Settings = {}
        key = name
        for _ in range(_MAX_DEPTH):
            if (style := defined.get((family, key))) is None:
                break
            groups = style.iterfind("{*}text-properties")
            own = {k.rpartition("}")[2]: value for group in groups for k, value in group.items()}
            if "font-name" in own:
                own["font-family"] = fonts.get(own["font-name"]) or own["font-name"]
            settings = own | ({"title": "yes"} if key == "Title" else {}) | settings
            key = attribute(style, "parent-style-name")
        styles[family, name] = settings
    return styles


def _correct_text(
    element: Element, styles: dict[tuple[str | None, str | None], Settings], around: Settings
) -> None:
    name = local_name(element)
    family = "paragraph" if name in ("p", "h") else "text"
    own = styles.get((family, attribute(element, "style-name")), {})
    # A note or a text box does not take the formatting of the words that it is anchored in.
    settings = own if family == "paragraph" else around | own
    if _is_hidden(element):
        element.clear(keep_tail=True)
    elif name == "p" and "title" in own:
        element.tag = f"{_TEXT}h"
        element.set(f"{_TEXT}outline-level", "0")
        element.set(f"{_TEXT}is-list-header", "true")  # it takes no number
    element.text = _shown(element.text, settings)
    for child in list(element):
        if local_name(child) == "note" and not _shown("a", settings):
            child.clear(keep_tail=True)
            child.tag = f"{_TEXT}span"
        _correct_text(child, styles, settings)
        child.tail = _shown(child.tail, settings)


def _is_hidden(element: Element) -> bool:
    """A hidden section or field, or a paragraph that a field hides."""
    fields = [element, *element.iterchildren("{*}hidden-paragraph")]
    return attribute(element, "display") == "none" or any(
        attribute(field, "is-hidden") == "true" for field in fields
    )


def _shown(text: str | None, settings: Settings) -> str | None:
    struck = settings.get("text-line-through-style", "none") != "none"
    if not text or struck or settings.get("display") == "none":
        return None
    position = settings.get("text-position", "0").partition(" ")[0]
    shift = 0 if not position.strip("-0.%") else -1 if position.startswith(("-", "sub")) else 1
    return shown(text, settings.get("font-family", "").strip("'\""), shift)
