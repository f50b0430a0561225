"""Reads an EPUB: the chapters that its package file lists, in their order."""

import posixpath
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree
from lxml.html import HtmlElement

from kb_distill.core.errors import KBError
from kb_distill.documents.archives import ZIP_ERRORS, damaged, open_archive, require_small, unpack
from kb_distill.documents.html import parse_html, parts_of
from kb_distill.documents.parts import Heading, Part, Reading
from kb_distill.text.decoding import decode

_ENCRYPTION = "META-INF/encryption.xml"
_MAX_CSS_BYTES = 200_000  # for one chapter, since the sheets are read again for each
_ERRORS = (*ZIP_ERRORS, etree.XMLSyntaxError)


def read_epub(path: Path) -> Reading:
    with open_archive(path) as archive:
        try:
            chapters, navigation = _package(archive, path)
            require_small(archive, [*chapters, *navigation], path)
            _require_no_drm(archive, chapters, path)
        except _ERRORS as error:
            raise damaged(path) from error
        titles = _titles(archive, navigation, path)
        parts: list[Part] = []
        lost = []
        for name in chapters:
            try:
                root = parse_html(decode(unpack(archive, name), path), path)
                chapter = parts_of(root, _css(archive, name, root))
            except (*ZIP_ERRORS, KBError):
                lost.append(name)
                continue
            # Converted books often set their titles as ordinary paragraphs.
            if chapter and name in titles and not any(isinstance(x, Heading) for x in chapter):
                parts.append(Heading(titles[name], level=1))
            parts += chapter
    if not lost:
        return Reading(parts)
    if not parts:
        raise damaged(path)
    names = ", ".join(lost)
    return Reading(parts, [f"{path} is damaged: {names} could not be read. Download it again."])


def _css(archive: ZipFile, chapter: str, root: HtmlElement) -> str:
    """The chapter's style sheets, by whose classes converted books strike and raise text."""
    sheets, room = [], _MAX_CSS_BYTES
    for href in root.xpath("//link[@rel='stylesheet'][not(@media='print')]/@href"):
        with suppress(*ZIP_ERRORS):
            name = _resolve(chapter, href)
            if (room := room - archive.getinfo(name).file_size) >= 0:
                sheets.append(unpack(archive, name).decode("utf-8-sig", "replace"))
    return "\n".join(sheets)


def _xml(archive: ZipFile, name: str, path: Path) -> etree._Element:
    require_small(archive, [name], path)
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
    return etree.fromstring(unpack(archive, name).lstrip(), parser)


def _resolve(base: str, href: str) -> str:
    target = unquote(href.partition("#")[0])
    return posixpath.normpath(posixpath.join(posixpath.dirname(base), target))


def _package(archive: ZipFile, path: Path) -> tuple[list[str], list[str]]:
    """The names of the chapters, and of the files that give their titles."""
    root = _xml(archive, "META-INF/container.xml", path).find(".//{*}rootfile")
    name = "" if root is None else root.get("full-path", "")
    package = _xml(archive, name, path)
    items = {item.get("id"): item for item in package.iterfind("{*}manifest/{*}item")}
    files = {key: _resolve(name, item.get("href", "")) for key, item in items.items()}
    spine = [entry.get("idref") for entry in package.iterfind("{*}spine/{*}itemref")]
    chapters = [
        files[key] for key in spine if key in items and "html" in items[key].get("media-type", "")
    ]
    navigation = [
        files[key]
        for key, item in items.items()
        if "nav" in item.get("properties", "").split() or "dtbncx" in item.get("media-type", "")
    ]
    return list(dict.fromkeys(chapters)), list(dict.fromkeys(navigation))


def _require_no_drm(archive: ZipFile, chapters: list[str], path: Path) -> None:
    """Books without DRM have an encryption file too, but only for their fonts."""
    if _ENCRYPTION in archive.namelist():
        references = _xml(archive, _ENCRYPTION, path).iterfind(".//{*}CipherReference")
        if {_resolve("", entry.get("URI", "")) for entry in references} & set(chapters):
            raise KBError(f"{path} is locked with DRM. Ask its seller for a copy without DRM.")


def _titles(archive: ZipFile, navigation: list[str], path: Path) -> dict[str, str]:
    """The first title that the table of contents gives to each file."""
    titles: dict[str, str] = {}
    for name in navigation:
        try:
            if name.endswith(".ncx"):
                entries = [
                    (target.get("src", ""), point.findtext("{*}navLabel/{*}text", ""))
                    for point in _xml(archive, name, path).iterfind(".//{*}navPoint")
                    for target in point.iterfind("{*}content")
                ]
            else:
                root = parse_html(decode(unpack(archive, name), path), path)
                links = root.xpath("(//nav)[1]//a[@href]")
                entries = [(link.get("href"), link.text_content()) for link in links]
        except (*_ERRORS, KBError):
            continue  # the chapters can be read without their titles
        for href, title in entries:
            titles.setdefault(_resolve(name, href), " ".join(title.split()))
    return titles
