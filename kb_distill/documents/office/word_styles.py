"""Finds the formatting that a Word paragraph or run has, directly or through its styles."""

from kb_distill.documents.office.package import Element, Package, attribute, local_name, remove

# By element name: the children of a `pPr`, of its `numPr`, or of an `rPr`.
Properties = dict[str, Element]

_MAX_DEPTH = 50  # of styles based on styles


class Styles:
    def __init__(self, package: Package) -> None:
        self.by_id = {
            key: style
            for root in package.named("styles").values()
            for style in root.iterfind("{*}style")
            if (key := attribute(style, "styleId"))
        }
        self._inherited: dict[tuple[str | None, str], Properties] = {}
        for key in self.by_id:
            self._chain(key)

    def name(self, key: str | None) -> str:
        style = self.by_id.get(key or "")
        return (attribute(None if style is None else style.find("{*}name")) or "").casefold()

    def of_paragraph(self, paragraph: Element) -> Properties:
        own = properties(paragraph, "pPr")
        return self.inherited(attribute(own.get("pStyle")), "pPr") | own

    def of_run(self, run: Element, paragraph_style: str | None) -> Properties:
        own = properties(run, "rPr")
        character = self.inherited(attribute(own.get("rStyle")), "rPr")
        return self.inherited(paragraph_style, "rPr") | character | own

    def inherited(self, key: str | None, kind: str) -> Properties:
        if (key, kind) not in self._inherited:
            self._inherited[key, kind] = {
                name: value
                for style in reversed(self._chain(key))
                for name, value in properties(style, kind).items()
            }
        return self._inherited[key, kind]

    def _chain(self, key: str | None) -> list[Element]:
        """Cuts a loop of styles, which Word puts up with and anydoc does not."""
        chain: list[Element] = []
        while key in self.by_id:
            chain.append(self.by_id[key])
            base = chain[-1].find("{*}basedOn")
            key = attribute(base)
            if base is not None and (self.by_id.get(key or "") in chain or len(chain) > _MAX_DEPTH):
                remove(base)
                break
        return chain


def properties(element: Element, kind: str) -> Properties:
    found: Properties = {}
    for group in element.iterchildren(f"{{*}}{kind}"):
        for child in group:
            name = local_name(child)
            if name == "numPr":
                found |= {local_name(part): part for part in child}
            # Fonts that are set for other scripts leave the Latin one as inherited.
            elif name != "rFonts" or any("ascii" in k or "hAnsi" in k for k in child.attrib):
                found[name] = child
    return found
