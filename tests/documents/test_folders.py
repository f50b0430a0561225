import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from kb_distill.core.errors import KBError
from kb_distill.documents.files import NoText, read_document
from kb_distill.documents.folders import find_documents


def write(path, text="Some text."):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def tree(root, names):
    for name in names.split():
        write(root / name)


def names(root, *paths, exclude=()):
    files = find_documents(paths or [root], exclude).files
    return " ".join(path.relative_to(root.resolve()).as_posix() for path in files)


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
    with pytest.raises(KBError, match=r"a\.odg is not of a supported type"):
        find_documents([write(tmp_path / "a.odg")])
    with pytest.raises(KBError, match="Found no documents"):
        find_documents([tmp_path])


def test_installed_packages_are_passed_over_unless_named(tmp_path):
    tree(tmp_path, "a.md web/node_modules/p/README.md py/pyvenv.cfg py/b.txt c/conda-meta/d.txt")
    tree(tmp_path, "env/setup.md")
    assert names(tmp_path) == "a.md env/setup.md"
    assert "c, py, node_modules" in find_documents([tmp_path]).notes()[0]
    assert names(tmp_path, tmp_path / "web/node_modules/p") == "web/node_modules/p/README.md"


def test_the_repository_around_a_folder_counts_unless_it_ignores_it_whole(tmp_path):
    tree(tmp_path, ".git/HEAD docs/a.md docs/_build/a.html docs/x.txt data/b.pdf out/c.html")
    write(tmp_path / ".gitignore", "").write_bytes(
        b"\xef\xbb\xbf_build/\r\n# caf\xe9\r\n!\r\ndata/*\r\nout\r\n*.txt\r\n"
    )
    assert names(tmp_path, tmp_path / "docs") == "docs/a.md"
    named = [tmp_path / name for name in ("data", "out", "docs/x.txt")]
    assert names(tmp_path, *named) == "data/b.pdf docs/x.txt out/c.html"


@pytest.mark.skipif(not shutil.which("git"), reason="git is the oracle")
@pytest.mark.parametrize("seed", range(12))
def test_ignored_files_are_those_that_git_ignores(tmp_path, seed):
    pick = random.Random(seed)
    folders = ["", "a/", "b/", "a/b/", "a/b/a/"]
    tree(tmp_path, " ".join(f"{f}{name}" for f in folders for name in ("x.md", "y.txt", "z.md")))
    patterns = ["*.txt", "x.md", "/x.md", "b/", "/a", "a/b", "**/b/*.md", "b/**", "[xy].*", "a/*"]
    for folder in pick.sample(folders, 3):
        lines = [pick.choice(["", "", "!"]) + pick.choice(patterns) for _ in range(3)]
        write(tmp_path / folder / ".gitignore", "\n".join(lines))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    listing = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    kept = subprocess.check_output(listing, cwd=tmp_path, text=True).split()
    assert set(names(tmp_path).split()) == {name for name in kept if "gitignore" not in name}


@pytest.mark.parametrize(
    "glob",
    [
        *("drafts", "drafts/", "drafts/*", "**/drafts/**", "*/drafts/*", "en/drafts", "/en/drafts"),
        *("docs/en/drafts", "./docs/en/drafts/*.md", "{root}/docs/*/drafts", "b*.md"),
    ],
)
def test_a_glob_may_be_typed_in_any_usual_way(tmp_path, monkeypatch, glob):
    root = tmp_path / "drafts"  # which is above the named folder, and so is not matched
    tree(root, "docs/en/a.md docs/en/drafts/b.md")
    monkeypatch.chdir(root)
    assert names(root, Path("docs"), exclude=[glob.format(root=root)]) == "docs/en/a.md"


def test_globs_apply_to_named_files_and_say_so(tmp_path):
    tree(tmp_path, "a.md b.md")
    assert names(tmp_path, *tmp_path.glob("*.md"), exclude=["b.md"]) == "a.md"
    with pytest.raises(KBError, match=r"--exclude.*a\.md, b\.md\.\nFound no documents"):
        find_documents([tmp_path], ["*.md"])
    with pytest.raises(KBError, match="is not a glob"):
        find_documents([tmp_path], [""])


def test_plain_files_are_told_by_their_names(tmp_path):
    tree(tmp_path, "README LICENSE-MIT README.Debian Changes")
    tree(tmp_path, "Makefile install README.PNG INSTALL.sh NEWS.gz minutes")
    assert names(tmp_path) == "Changes LICENSE-MIT README README.Debian"
    assert read_document(*find_documents([tmp_path / "minutes"]).files).chunks


def test_skipped_files_are_counted_with_documents_first(tmp_path):
    tree(tmp_path, "a.md a.png b.png c.PNG a.js b.js z.doc")
    found = find_documents([tmp_path])
    assert "type: 1 .doc, 2 .js, 3 .png. Save documents such as z.doc" in found.notes()[0]
    assert found.skipped[0].name == "z.doc"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("index.rst", ":orphan:\n\n.. toctree::\n\n   pumps\n"),
        ("_attributes.adoc", ":product: Hale\n"),
        ("release.asc", "-----BEGIN PGP SIGNATURE-----\n\niQEz\n"),
        ("new.ipynb", '{"cells": []}'),
    ],
)
def test_a_stub_is_told_from_a_failure(tmp_path, name, text):
    with pytest.raises(NoText):
        read_document(write(tmp_path / name, text))
