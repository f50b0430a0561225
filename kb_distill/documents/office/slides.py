"""Corrects a PowerPoint file where anydoc would read something other than the show."""

from lxml import etree

from kb_distill.documents.office.package import Element, Package, add, remove
from kb_distill.documents.office.runs import shown, shown_private

_YES, _NO = ("1", "true"), ("0", "false")
_TITLES = ("title", "ctrTitle")
_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def correct_slides(package: Package) -> None:
    embedded = []
    for name, presentation in package.named("presentation").items():
        targets = {key: target for key, _, target in package.links(name)}
        for number, entry in enumerate(presentation.findall("{*}sldIdLst/{*}sldId"), 1):
            key = next((value for name, value in entry.items() if name.endswith("}id")), "")
            if (slide := package.parts.get(targets.get(key, ""))) is None:
                continue
            if slide.get("show") in _NO:
                remove(entry)
                continue
            for shape in slide.findall(".//{*}cNvPr[@hidden]"):
                if shape.get("hidden") in _YES:
                    remove(shape.getparent().getparent())
            _put_title_first(slide, number)
            if slide.find(".//{*}oleObj") is not None:
                embedded.append(f"slide {number}")
    package.left_out("embedded documents or old-style equations", embedded)
    for root in package.named("sld", "notes", "dataModel").values():
        for run in root.findall(".//{*}r[{*}rPr][{*}t]"):
            _correct_run(run.find("{*}rPr"), run.find("{*}t"))


def _put_title_first(slide: Element, number: int) -> None:
    """Shapes are saved from back to front. What came before a title would join the last slide."""
    if (shapes := slide.find("{*}cSld/{*}spTree")) is None:
        return
    for shape in shapes.iter("{*}sp"):
        placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
        is_title = placeholder is not None and placeholder.get("type") in _TITLES
        if is_title and any((text.text or "").strip() for text in shape.iter("{*}t")):
            break
    else:
        shape = add(shapes, "sp")
        add(add(add(shape, "nvSpPr"), "nvPr"), "ph", type="title")
        paragraph = etree.SubElement(add(shape, "txBody"), f"{_DRAWING}p")
        add(add(paragraph, "r"), "t", f"Slide {number}")
    shapes.insert(0, shape)


def _correct_run(settings: Element, text: Element) -> None:
    fonts = {kind: settings.find(f"{{*}}{kind}[@typeface]") for kind in ("latin", "sym")}
    latin, symbols = ("" if font is None else font.get("typeface") for font in fonts.values())
    baseline = settings.get("baseline", "0")
    shift = 0 if not baseline.strip("-0.%") else -1 if baseline.startswith("-") else 1
    struck = settings.get("strike", "noStrike") != "noStrike"
    text.text = "" if struck else shown(shown_private(text.text or "", symbols), latin, shift)
