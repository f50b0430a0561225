import random
from pathlib import Path

import pytest

from kb_distill.documents import files
from kb_distill.documents.files import find_documents, read_document
from kb_distill.errors import KBError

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
    with pytest.raises(KBError, match=r"a\.docx is not of a supported type"):
        find_documents([write(tmp_path / "a.docx")])
    with pytest.raises(KBError, match="Found no documents"):
        find_documents([tmp_path])


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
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
    ],
    ids=["empty text", "empty pdf", "blank", "noise", "zeros", "not a pdf"],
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


@pytest.mark.parametrize("text", ["The café opens at nine.", "It costs £5 – “cheap”, they said."])
def test_one_line_of_windows_1252_is_read_right(tmp_path, text):
    document = read_document(write(tmp_path / "note.txt", text.encode("cp1252")))
    assert [chunk.text for chunk in document.chunks] == [text]
