"""The XML parts of an Office or OpenDocument archive, to be corrected and packed again."""

import posixpath
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from kb_distill.core.errors import KBError
from kb_distill.core.progress import listed
from kb_distill.documents.archives import ZIP_ERRORS, open_archive, require_small, unpack

type Element = etree._Element

# Encrypted Office files and those from before 2007 are not zip archives, but begin with this.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_XML = re.compile(r"(?i).*\.(?:xml|rels)")
# These hold nothing that is read, and may be large or malformed.
_UNUSED = re.compile(
    r"(?i)(?:customXml|docProps|Configurations2)/|settings\.xml|.*/(?:pivotCache/|calcChain)"
    r"|.*/(?:externalLinks|theme|glossary|ink)/|.*/stylesWithEffects"
)
# Kinds of relationship whose target has text.
_NEEDED = re.compile(r".*/(?:slide|worksheet|sharedStrings|footnotes|endnotes|diagramData|chart)")


class Package:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts: dict[str, Element] = {}
        self.warnings: list[str] = []
        with path.open("rb") as file:
            if file.read(4) == _COMPOUND_FILE:
                raise locked(path)
        lost = set()
        with open_archive(path) as archive:
            names = {n for n in archive.namelist() if _XML.fullmatch(n) and not _UNUSED.match(n)}
            require_small(archive, names, path)
            for name in sorted(names):
                try:
                    self.parts[name.replace("\\", "/")] = self._parse(unpack(archive, name))
                except (*ZIP_ERRORS, etree.XMLSyntaxError):
                    lost.add(name)
        lost |= {
            target
            for name in self.parts
            for _, kind, target in self.links(name)
            if _NEEDED.fullmatch(kind) and target not in self.parts
        }
        if lost:
            self.warnings.append(
                f"{path} is damaged: {listed(sorted(lost))} could not be read. Export it again."
            )

    def named(self, *tags: str) -> dict[str, Element]:
        """The parts with one of these root elements. Their file names are only a convention."""
        return {name: root for name, root in self.parts.items() if local_name(root) in tags}

    def links(self, name: str) -> Iterator[tuple[str, str, str]]:
        """The id, kind and target of each relationship from a part to another."""
        folder, file = posixpath.split(name)
        for link in self.parts.get(posixpath.join(folder, "_rels", f"{file}.rels"), ()):
            if link.get("TargetMode") != "External":
                target = posixpath.join("/", folder, unquote(link.get("Target", "")))
                yield link.get("Id", ""), link.get("Type", ""), posixpath.normpath(target)[1:]

    def left_out(self, what: str, places: list[str]) -> None:
        if places:
            self.warnings.append(
                f"{self.path} has {what}, which were left out: {listed(places)}. "
                "Export it as PDF to include them."
            )

    def packed(self) -> bytes:
        copy = BytesIO()
        with ZipFile(copy, "w") as archive:
            for name, root in self.parts.items():
                archive.writestr(name, etree.tostring(root, encoding="utf-8"))
        return copy.getvalue()

    def _parse(self, data: bytes) -> Element:
        parser = etree.XMLParser(
            resolve_entities=False, remove_comments=True, remove_pis=True, huge_tree=True
        )
        root = etree.fromstring(data.lstrip(), parser)
        if (doctype := root.getroottree().docinfo.internalDTD) and doctype.entities():
            raise KBError(
                f"{self.path} declares XML entities, which its format does not allow. "
                "Export it again."
            )
        return root


def locked(path: Path) -> KBError:
    return KBError(
        f"{path} is password-protected, or is in a format from before 2007. "
        f"Open it, and save it as {path.suffix.lower()} without a password."
    )


def local_name(element: Element) -> str:
    """Strict and transitional Office files differ in their namespaces."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str = "val") -> str | None:
    """An attribute in any namespace."""
    for key, value in () if element is None else element.items():
        if key.rpartition("}")[2] == name:
            return str(value)
    return None


def is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch) not in ("0", "false", "off")


def add(parent: Element, name: str, text: str | None = None, **attributes: str) -> Element:
    """A last child in its parent's namespace."""
    child = etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name), attributes)
    child.text = text
    return child


def remove(element: Element) -> None:
    """Takes the text after it along, so it is not for mixed content."""
    if (parent := element.getparent()) is not None:
        parent.remove(element)
