"""Documents that come through the server: uploads, a watched folder, and distillation."""

import base64
import io
import shutil
from contextlib import closing

import pytest
from PIL import Image, ImageChops
from scripted_ingest import fact, manual
from scripted_server import eventually, serving

from kb_distill import KnowledgeBase
from kb_distill.server.options import MAX_UPLOAD_BYTES

ASKED = "Where is the rope kept?"


def answer(site):
    return site.call("/ask", {"question": ASKED}).json.get("answer")


def test_an_upload_is_answered_from_replaced_only_on_request_and_removed(empty):
    assert "no documents" in empty.call("/ask", {"question": ASKED}).text
    assert empty.admin("health").status == empty.call("/metrics").status == 200
    assert empty.admin("ingest", {}).status == 400
    empty.upload("rope; $(x).md", fact("rope", 7))
    assert empty.idle()["error"] is None and answer(empty) == "bay 7"
    assert empty.upload("rope; $(x).md", fact("rope", 8)).json["error"]["code"] == "exists"
    empty.upload("rope; $(x).md", fact("rope", 9), replace=True)
    assert empty.idle() and answer(empty) == "bay 9"
    assert empty.admin("documents?name=../kb.sqlite", method="DELETE").status == 404
    empty.admin("documents?name=rope%3B+%24(x).md", method="DELETE")
    assert (empty.documents(), answer(empty), [*empty.kb.folder.glob("uploads/*")]) == (
        {},
        None,
        [],
    )


def test_an_upload_names_no_path_and_is_bounded(empty, tmp_path):
    before = set(tmp_path.rglob("*"))
    names = ["../a.md", "b/a.md", "b\\a.md", f"{tmp_path}/a.md", "C:a.md", "..", "", ".a.md"]
    for name in [*names, "a\0.md", "NUL.md", "a" * 300 + ".md", "a.exe"]:
        assert empty.upload(name, "Text.").status == 400, name
    path = "/admin/documents?name=a.pdf"
    assert empty.call(path, b"Text.", method="PUT").status == 403
    with closing(empty.connect("PUT", path, MAX_UPLOAD_BYTES + 1)) as connection:
        assert connection.getresponse().status == 413
    assert "limit of 2 MB" in empty.upload("a.tex", b" " * 2_000_001).text
    assert set(tmp_path.rglob("*")) - before <= {empty.kb.folder / "uploads"}


def test_what_was_lost_is_told_until_its_file_goes(empty, tmp_path):
    empty.upload("bad.pdf", "No PDF.")
    empty.idle()
    with empty.kb.only_writer():  # as an ingest at the command line would
        empty.upload("worse.pdf", "No PDF.")
        empty.upload("part.rst", f"{fact('rope', 7)}\n\n.. include:: other.rst\n")
        assert empty.admin("ingest").json["doing"] == "waiting"
    state = empty.idle()
    (failure, other), (warning,) = state["failures"], state["warnings"]
    assert "worse.pdf" in other and state["error"] is None
    assert "bad.pdf" in failure and "other.rst" in warning and str(tmp_path) not in failure
    assert {name: row["chunks"] for name, row in empty.documents().items()} == {
        "part.rst": 1,
        "uploads/bad.pdf": 0,
        "uploads/worse.pdf": 0,
    }
    empty.admin("documents?name=uploads/bad.pdf", method="DELETE")
    assert empty.idle()["failures"] == [other] and "uploads/bad.pdf" not in empty.documents()


def test_a_crash_costs_one_ingest_and_the_file_can_be_read_again(empty, tmp_path):
    (tmp_path / "crash").touch()
    empty.upload("a.md", fact("rope", 7))
    assert "status 9" in empty.idle()["error"]
    (tmp_path / "crash").unlink()
    empty.admin("documents/read?name=uploads/a.md", {})
    assert empty.idle()["error"] is None and answer(empty) == "bay 7"


def test_distillation_is_stopped_and_continued_while_questions_are_answered(empty, tmp_path):
    empty.upload("a.md", manual() + fact("rope", 77))
    assert "budget" in empty.admin("ingest", {"budget": "soon"}).text
    (tmp_path / "hold").touch()
    empty.admin("ingest", {"budget": "2h"})
    assert empty.admin("ingest", {}).status == 400

    def labelling():
        state = empty.admin("ingest").json
        return (now := state["progress"]) and now["stage"] == "Labelling" and now["done"] and state

    state = eventually(labelling)
    assert state["progress"]["seconds_left"] > 0 and 0 < state["budget_left"] <= 7200
    assert answer(empty) == "bay 77"
    assert empty.admin("documents?name=a.md", method="DELETE").status == 409
    empty.admin("ingest", method="DELETE")
    assert empty.idle()["error"] is None and empty.kb.versions() == []
    kept = empty.kb.pairs()
    (tmp_path / "hold").unlink()
    empty.admin("ingest", {"budget": "all"})
    assert empty.idle()["error"] is None and [v.name for v in empty.kb.versions()] == ["v1"]
    assert kept and {p.id for p in kept} < {p.id for p in empty.kb.pairs()}


def test_a_pdf_is_shown_with_its_quote_marked_unless_the_file_has_changed(empty, corpora):
    def picture(quote):
        found = empty.call("/document", {"doc": "h.pdf", "page": 1, "quote": quote}).json["picture"]
        return found and Image.open(io.BytesIO(base64.b64decode(found["url"].partition(",")[2])))

    empty.upload("h.pdf", (corpora / "handbook.pdf").read_bytes())
    empty.idle()
    quote = "The two landings are 640 metres apart, and an ordinary crossing takes eleven minutes."
    _, top, _, bottom = ImageChops.difference(picture(""), picture(quote)).getbbox()
    assert 0 < bottom - top < 120
    with (empty.kb.folder / "uploads/h.pdf").open("ab") as file:
        file.write(b"\n")
    assert picture(quote) is None


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "papers").mkdir()
    (folder / "other.md").write_text(fact("oar", 1))
    return folder


def test_answers_follow_a_watched_folder_that_holds_the_knowledge_base(world, folder):
    (folder / "photo.png").touch()
    (folder / "draft.md").write_text(fact("rope", 6))
    with serving(KnowledgeBase(folder / "kb"), watch=folder, exclude=("draft*",)) as site:
        assert [*eventually(site.documents)] == ["other.md"]
        assert ".png" in site.idle()["warnings"][0]
        assert "watched folder" in site.admin("documents?name=other.md", method="DELETE").text
        (folder / "new").mkdir()
        for bay in (7, 8):
            (folder / "new/a.md").write_text(fact("rope", bay))
            eventually(lambda bay=bay: answer(site) == f"bay {bay}")
        chunks = {chunk.id for chunk in site.kb.chunks()}
        (folder / "new/a.md").rename(folder / "new/b.md")
        eventually(lambda: "b.md" in site.documents())
        assert site.idle() and {chunk.id for chunk in site.kb.chunks()} == chunks
        shutil.rmtree(folder / "new")
        (folder / "other.md").unlink()
        eventually(lambda: not site.documents())


def test_a_folder_that_vanishes_deletes_nothing(world, folder, tmp_path):
    def noted(words):
        return eventually(lambda: words in "".join(site.admin("ingest").json["warnings"]))

    kb = KnowledgeBase(tmp_path / "kb")
    (folder / "deleted.md").write_text(fact("sail", 2))
    kb.ingest(folder, index_only=True)
    (folder / "deleted.md").unlink()
    with serving(kb, watch=folder) as site:
        eventually(lambda: [*site.documents()] == ["other.md"])
        away = folder.rename(tmp_path / "away")
        noted("Cannot follow")
        (bare := tmp_path / "bare").mkdir()  # as an unmounted drive leaves it
        (bare / ".not-mounted").touch()
        bare.rename(folder)
        noted("Found no documents")
        assert site.idle() and site.documents()["other.md"]["missing"]
        (away / "a.md").write_text(fact("rope", 7))
        shutil.rmtree(folder)
        away.rename(folder)
        eventually(lambda: answer(site) == "bay 7")
        assert [*site.documents()] == ["a.md", "other.md"]
