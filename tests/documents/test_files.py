import hashlib
import random
from pathlib import Path

import pytest

from kb_distill.core.errors import KBError
from kb_distill.documents import formats
from kb_distill.documents.files import file_digest, read_document

OTHERS = ("a.pptx", "a.xlsx", "a.odt", "a.rtf", "a.ipynb")
WESTERN = """# The café

The café opened in 1921 — the year of the flood. Its owner’s “crème brûlée” costs €4, and
people still come from the next town for it.

It closes on Mondays, and for the whole of August.
"""
CHINESE = """# 水泵

这台水泵是一九二一年制造的。使用之前，请先打开阀门，然后等待一分钟。

它现在还可以正常工作。
"""


def write(path, data=b"Some text."):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a.rst", "水 泵.HTML"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((WESTERN, encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *((CHINESE, encoding) for encoding in ("utf-16", "gb18030")),
    ],
    ids=lambda value: value if len(value) < 10 else "text",
)
def test_encodings_and_line_ends_make_no_difference(tmp_path, name, newline, text, encoding):
    expected = read_document(write(tmp_path / name, text.encode()))
    saved = text.replace("\n", newline).encode(encoding)
    assert read_document(write(tmp_path / name, saved)) == expected


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b"", "is empty"),
        ("a.pdf", b"", "is empty"),
        ("a.md", b" \n\n", "is empty"),
        ("a.txt", random.Random(0).randbytes(4000), "holds binary data"),
        ("a.txt", bytes(4000), "holds binary data"),
        ("a.pdf", b"<html>Not found</html>", "is damaged"),
        ("a.epub", b"<html>Not found</html>", "is damaged"),
        ("a.docx", b"<html>Not found</html>", "is damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + bytes(600), "is password-protected"),
        *((name, b"<html>Not found</html>", "is damaged") for name in OTHERS),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600), "is password-protected"),
        ("a.tex", b"x" * 2_000_001, "is past the limit of 2 MB"),
        ("a.html", b"<!-- nothing -->", "is empty"),
        ("a.html", b"<div>" * 1500 + b"Deep.", "is nested too deeply"),
        ("a.html", b"Top." + b"<div>" * 5000 + b"Deep.", "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(tmp_path, name, data, cause):
    with pytest.raises(KBError, match=f"{name} {cause}"):
        read_document(write(tmp_path / name, data))


def test_unreadable_file(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "read_bytes", refuse)
    with pytest.raises(KBError, match=r"a\.txt: Permission denied"):
        read_document(write(tmp_path / "a.txt"))


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_TEXT_MB", 1)
    with pytest.raises(KBError, match="limit of 1 MB"):
        read_document(write(tmp_path / "a.txt", b"a" * 1_000_001))
    with pytest.raises(KBError, match="limit of 1 MB"):
        file_digest(tmp_path / "a.txt")


def test_digest(tmp_path):
    data = random.Random(0).randbytes(3_000_000)
    assert file_digest(write(tmp_path / "a.pdf", data)) == hashlib.sha256(data).hexdigest()
    with pytest.raises(KBError, match=r"Cannot read .*b\.pdf"):
        file_digest(tmp_path / "b.pdf")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ("naïve", "10 °C", "It’s fine.", "£5 – “cheap”")),
        *((text, "gb18030") for text in ("水泵", "价格：5元", "pump 水泵 manual")),
        *((text, encoding) for text in ("é", "水") for encoding in ("utf-8", "utf-16")),
        ("Насос поднимает воду из нижнего пруда в бак на холме за домом.", "cp1251"),
    ],
)
def test_one_line_is_read_right(tmp_path, text, encoding):
    document = read_document(write(tmp_path / "note.txt", text.encode(encoding)))
    assert [chunk.text for chunk in document.chunks] == [text]
