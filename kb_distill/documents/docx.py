"""Reads a Word document, which mammoth turns into HTML."""

from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import mammoth
from lxml.html import HtmlElement

from kb_distill.core.errors import KBError
from kb_distill.documents.archives import ZIP_ERRORS, damaged, open_archive, require_small, unpack
from kb_distill.documents.html import parse_html, parts_of
from kb_distill.documents.parts import Reading

# Encrypted documents and those from before 2007 are not zip archives, but begin with this.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_DOCTYPE = ["<!DOCTYPE".encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
_STYLES = r"""
p[style-name='Title'] => h1[aria-level='0']:fresh
p[style-name^='toc '] => !
p[style-name^='index '] => !
p[style-name='table of figures'] => !
p[style-name='Code'] => pre:separator('\n')
p[style-name='Source Code'] => pre:separator('\n')
p[style-name='HTML Preformatted'] => pre:separator('\n')
p[style-name='Preformatted Text'] => pre:separator('\n')
"""
# Elements with text that mammoth passes over, by the name in its messages.
_UNREAD = {"oMath": "equations", "altChunk": "embedded documents"}
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")


def read_docx(path: Path) -> Reading:
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            raise KBError(
                f"{path} is password-protected, or is an old .doc file. "
                "Open it in Word, and save it as .docx without a password."
            )
    checked = _checked_copy(path)
    try:
        result = mammoth.convert_to_html(
            checked,
            style_map=_STYLES,
            include_embedded_style_map=False,
            convert_image=lambda image: [],
        )
    except Exception as error:  # mammoth has no error of its own for a malformed document
        raise damaged(path) from error
    root = parse_html(result.value, path)
    _move_notes(root)
    messages = " ".join(message.message for message in result.messages)
    warnings = [
        f"{path} has {what}, which were left out. Export it as PDF to include them."
        for element, what in _UNREAD.items()
        if element in messages
    ]
    return Reading(parts_of(root), warnings)


def _checked_copy(path: Path) -> BytesIO:
    """The XML parts alone, since mammoth would unpack any size and expand any entity."""
    copy = BytesIO()
    with open_archive(path) as archive, ZipFile(copy, "w") as target:
        names = {name for name in archive.namelist() if name.endswith((".xml", ".rels"))}
        require_small(archive, names, path)
        for name in names:
            try:
                data = unpack(archive, name)
            except ZIP_ERRORS as error:
                raise damaged(path) from error
            # Only a DOCTYPE can declare entities. The format forbids one, add-ins' data aside.
            if not any(doctype in data for doctype in _DOCTYPE):
                target.writestr(name, data)
            elif not name.startswith("customXml/"):
                raise KBError(
                    f"{path} declares XML entities, which Word does not allow. Export it again."
                )
    return copy


def _move_notes(root: HtmlElement) -> None:
    """Puts each note at the end of the section that cites it, as the PDF reader does."""
    notes = {note.get("id"): note for note in root.xpath("body/ol[last()]/li[@id]")}
    waiting: list[HtmlElement] = []
    for block in list(root.iterfind("body/*")):
        if block.tag in _HEADINGS or block.getnext() is None:
            for note in waiting:
                block.addprevious(note)
            waiting = []
        for mark in block.xpath(".//sup/a[@id][starts-with(@href, '#')]"):
            if (note := notes.pop(mark.get("href")[1:], None)) is not None:
                for arrow in note.xpath(".//a[@href = $back]", back=f"#{mark.get('id')}"):
                    arrow.drop_tree()
                note.tag = "aside"
                first = note[0] if len(note) else note
                first.text = f"{mark.text_content()} {first.text or ''}"
                waiting.append(note)
