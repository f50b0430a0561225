"""Corrects an Excel workbook where anydoc would read something other than its cells say."""

from kb_distill.core.progress import listed
from kb_distill.documents.office.package import (
    Element,
    Package,
    add,
    attribute,
    is_on,
    local_name,
    remove,
)
from kb_distill.documents.office.runs import shift_of, shown


def correct_sheets(package: Package) -> None:
    strings = [text for root in package.named("sst").values() for text in root.iterfind("{*}si")]
    fonts = _fonts_that_matter(package)
    uncalculated, boxes = [], []
    for title, name in visible_sheets(package).items():
        sheet = package.parts[name]
        linked = [package.parts[to] for *_, to in package.links(name) if to in package.parts]
        _unfold(sheet, any(_has(part, "filterColumn") for part in [sheet, *linked]))
        for cell in sheet.findall("{*}sheetData/{*}row/{*}c") if fonts else ():
            if (font := fonts.get(cell.get("s", "0"))) is not None:
                _apply_font(cell, font, strings)
        for formula in sheet.iter("{*}f"):
            cell = formula.getparent()
            if local_name(cell) == "c" and not cell.findtext("{*}v") and cell.get("t") != "str":
                uncalculated.append(f"{title}!{cell.get('r', '')}")
        if any(local_name(part) == "wsDr" and _has(part, "t") for part in linked):
            boxes.append(f"sheet {title}")
    for root in package.named("sst", "worksheet").values():
        for run in root.findall(".//{*}r[{*}rPr][{*}t]"):
            run.find("{*}t").text = _in_font(run.findtext("{*}t"), run.find("{*}rPr"))
    package.left_out("text boxes", boxes)
    if uncalculated:
        package.warnings.append(
            f"{package.path} has formulas without a saved result: {listed(uncalculated)}. "
            "Open it in a spreadsheet program, and save it."
        )


def visible_sheets(package: Package) -> dict[str, str]:
    """Each one's part, by the name on its tab."""
    return {
        sheet.get("name", ""): target
        for name, workbook in package.named("workbook").items()
        for targets in [{key: target for key, _, target in package.links(name)}]
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        if (target := targets.get(attribute(sheet, "id") or "", "")) in package.parts
        and sheet.get("state", "visible") == "visible"
    }


def _has(root: Element, name: str) -> bool:
    return next(root.iter(f"{{*}}{name}"), None) is not None


def _unfold(sheet: Element, filtered: bool) -> None:
    """What a filter or a collapsed group hides is only out of view for the moment."""
    for line in sheet.iter("{*}row", "{*}col"):
        if line.get("outlineLevel", "0") != "0" or (filtered and local_name(line) == "row"):
            line.attrib.pop("hidden", None)


def _fonts_that_matter(package: Package) -> dict[str, Element]:
    """By the number of a cell's style."""
    return {
        str(number): font
        for root in package.named("styleSheet").values()
        for fonts in [{str(n): font for n, font in enumerate(root.iterfind("{*}fonts/{*}font"))}]
        for number, style in enumerate(root.iterfind("{*}cellXfs/{*}xf"))
        if (font := fonts.get(style.get("fontId", "0"))) is not None and _in_font("a", font) != "a"
    }


def _apply_font(cell: Element, font: Element, strings: list[Element]) -> None:
    text, index = cell.find("{*}is"), cell.findtext("{*}v", "")
    if cell.get("t") == "s" and index.isdecimal() and int(index[:10]) < len(strings):
        text = strings[int(index)]
    if text is None and not is_on(font.find("{*}strike")):
        return
    # A run with a font of its own does not take the cell's.
    pieces = [
        _in_font(piece.text or "", next(piece.itersiblings("{*}rPr", preceding=True), font))
        for piece in ([] if text is None else text.iter("{*}t"))
        if local_name(piece.getparent()) != "rPh"
    ]
    for child in list(cell):
        remove(child)
    cell.set("t", "inlineStr")
    add(add(cell, "is"), "t", "".join(pieces))


def _in_font(text: str, font: Element) -> str:
    if is_on(font.find("{*}strike")):
        return ""
    name = attribute(font.find("{*}name")) or attribute(font.find("{*}rFont")) or ""
    return shown(text, name, shift_of(attribute(font.find("{*}vertAlign"))))
