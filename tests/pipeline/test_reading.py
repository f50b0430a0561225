"""What an ingest makes of a folder, the first time and the next. No model is loaded."""

from contextlib import closing
from pathlib import Path

import pytest

from kb_distill.core.errors import KBError
from kb_distill.core.settings import Settings
from kb_distill.core.workers import HERE
from kb_distill.pipeline import changes
from kb_distill.store import Store


@pytest.fixture
def docs(tmp_path):
    for name in ("a.md", "drafts/b.md"):
        (path := tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"The text of {name}.")
    return (tmp_path / "docs").resolve()


@pytest.fixture
def ingest(tmp_path):
    def ingest(*paths, exclude=(), **options):
        found = changes.find_files(paths, exclude)
        made = changes.read_changes(paths, found, store, Settings(**options), HERE)
        for change in made.read:
            store.put_document(change.path, change.sha256, change.chunks, change.cutting)
        return made

    with closing(Store(tmp_path / "kb", create=True)) as store:
        yield ingest


def names(changed):
    return [Path(getattr(each, "path", each)).name for each in changed]


@pytest.mark.parametrize("by_glob", [True, False])
def test_a_file_that_is_now_excluded_is_listed_and_then_pruned(docs, ingest, by_glob):
    ingest(docs)
    (docs / ".gitignore").write_text("" if by_glob else "drafts/")
    exclude = ["drafts"] * by_glob
    listed = ingest(docs, exclude=exclude)
    assert (names(listed.gone), listed.pruned) == (["b.md"], [])
    pruned = ingest(docs, exclude=exclude, prune=True, chunk_size=300)
    assert (names(pruned.pruned), names(pruned.read)) == (["b.md"], ["a.md"])


def test_an_ignored_file_that_is_named_stays(docs, ingest):
    (docs / ".gitignore").write_text("drafts/")
    ingest(docs, docs / "drafts/b.md")
    assert not ingest(docs, docs / "drafts/b.md", prune=True).pruned
    with pytest.raises(KBError, match="--exclude needs the folder"):
        ingest(exclude=["drafts"])


def test_a_stub_is_skipped_unless_it_is_named_or_had_text(docs, ingest):
    (docs / "index.rst").write_text(".. toctree::\n\n   a\n")
    first = ingest(docs)
    assert (names(first.skipped), first.failures) == (["index.rst"], [])
    assert len(ingest(docs, docs / "index.rst").failures) == 1
    (docs / "a.md").write_text("")
    assert ["earlier text stays" in failure for failure in ingest(docs).failures] == [True]


def test_newer_readers_read_unedited_files_again(docs, ingest, monkeypatch):
    ingest(docs)
    assert not ingest().read
    (docs / "a.md").write_text("Edited.")
    monkeypatch.setattr(changes, "_READERS", changes._READERS + 1)
    assert names(ingest().read) == ["b.md"]
    assert not ingest().read
