import hashlib
import os
import random
from pathlib import Path

import pytest

from kb_distill.core.errors import KBError
from kb_distill.documents import files
from kb_distill.documents.files import file_digest, find_documents, read_document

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


def test_folders_are_walked(tmp_path):
    root = tmp_path.resolve()
    wanted = [write(root / name) for name in ("a.MD", "b/c.markdown", "b/d.txt", "e.Pdf")]
    picture = write(root / "b/f.png")
    write(root / ".git/g.txt")
    write(root / ".h.md")
    found = find_documents([root, root / "b" / ".." / "a.MD"])
    assert (found.files, found.skipped) == (wanted, [picture])


def test_lock_files_and_knowledge_bases_are_passed_over(tmp_path):
    wanted = write(tmp_path / "a.docx")
    for name in ("~$a.docx", "kb/kb.sqlite", "kb/report.html", "kb/versions/README.md"):
        write(tmp_path / name)
    found = find_documents([tmp_path])
    assert (found.files, found.skipped) == ([wanted.resolve()], [])


def test_unreadable_folder_does_not_stop_the_rest(tmp_path, monkeypatch):
    wanted = write(tmp_path / "open/a.md")
    write(tmp_path / "locked/b.md")
    scandir = os.scandir

    # Permissions would not stop root.
    def guarded(path):
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    found = find_documents([tmp_path])
    assert found.files == [wanted.resolve()]
    assert ["locked: Permission denied" in failure for failure in found.failures] == [True]


def test_hidden_folder_is_read_when_named(tmp_path):
    note = write(tmp_path / ".notes/a.md")
    assert find_documents([note.parent]).files == [note.resolve()]


def test_looping_and_broken_links(tmp_path):
    note = write(tmp_path / "a.md")
    try:
        (tmp_path / "loop").symlink_to(tmp_path, target_is_directory=True)
        (tmp_path / "gone.md").symlink_to(tmp_path / "nowhere.md")
    except OSError:
        pytest.skip("this account cannot make links")
    found = find_documents([tmp_path])
    assert found.files == [note.resolve()]
    assert [path.name for path in found.skipped] == ["gone.md"]


def test_nothing_to_find(tmp_path):
    with pytest.raises(KBError, match=r"a\.md does not exist"):
        find_documents([tmp_path / "a.md"])
    with pytest.raises(KBError, match=r"a\.odt is not of a supported type"):
        find_documents([write(tmp_path / "a.odt")])
    with pytest.raises(KBError, match="Found no documents"):
        find_documents([tmp_path])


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
    monkeypatch.setattr(files, "MAX_TEXT_MB", 1)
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
