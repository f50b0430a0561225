import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner
from filelock import FileLock
from fpdf import FPDF
from scripted import Dictating

from kb_distill.answering.answerer import Answerer
from kb_distill.cli import main
from kb_distill.cli.replies import Printer
from kb_distill.core.results import Answer, Part, Source

pytestmark = pytest.mark.model


def run(*arguments, **options):
    return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False, **options)


def fails(result, *phrases):
    assert result.exit_code != 0
    assert result.stdout == ""
    assert all(phrase in result.stderr for phrase in phrases), result.stderr


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KB_DISTILL_KB", raising=False)
    Path("notes.md").write_text("The gate code is 1234.")


@pytest.mark.parametrize("command", [["--help"], ["ingest", "--help"], ["status"], ["pairs"]])
def test_light_commands_import_no_torch(indexed, command):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kb_distill", *command],
        env=os.environ | {"KB_DISTILL_KB": str(indexed.folder)},
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "transformers"}


@pytest.mark.parametrize("command", [["ask", "Why?"], ["search", "x"], ["chat"], ["status"]])
def test_use_before_ingest_says_to_ingest(command):
    fails(run(*command), "kb-distill ingest")
    assert not Path("kb").exists()


def test_a_missing_file_is_named():
    fails(run("ingest", "nothing.pdf"), "nothing.pdf does not exist")
    assert not Path("kb").exists()


def test_a_blank_pdf_is_refused():
    pdf = FPDF()
    pdf.add_page()
    pdf.output("scan.pdf")
    fails(run("ingest", "scan.pdf"), "scan.pdf", "has no text")
    fails(run("ask", "Why?"), "kb-distill ingest")


def test_a_folder_that_is_no_model_is_refused():
    Path("empty").mkdir()
    fails(run("ingest", "notes.md", "--teacher", "empty"), "is not a model")
    fails(run("ingest", "notes.md", "--teacher", "./absent"), "no model folder")


class NoSuchRepo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()


@pytest.mark.parametrize(
    ("reachable", "phrase"), [(True, "Unknown model"), (False, "Check the network")]
)
def test_hub_failures_are_told_apart(reachable, phrase, tmp_path):
    with HTTPServer(("127.0.0.1", 0), NoSuchRepo) as hub:
        if reachable:
            threading.Thread(target=hub.serve_forever, daemon=True).start()
        else:
            hub.server_close()
        address = f"http://127.0.0.1:{hub.server_port}"
        mirror = {"HF_ENDPOINT": address, "HF_HUB_ETAG_TIMEOUT": "1500000000"}
        # The hub's client would wait 23 seconds between its retries.
        hasty = "import time, kb_distill.cli as cli; time.sleep = lambda _: None; cli.main()"
        result = subprocess.run(
            [sys.executable, "-c", hasty, "ingest", "notes.md", "--teacher", "some/model"],
            env=os.environ | mirror | {"HF_HUB_CACHE": str(tmp_path / "cache")},
            capture_output=True,
            text=True,
        )
        if reachable:
            hub.shutdown()
    assert result.returncode == 1
    assert phrase in result.stderr and "some/model" in result.stderr
    assert "Traceback" not in result.stderr


def test_two_ingests_do_not_share_a_knowledge_base():
    Path("kb").mkdir()
    with FileLock("kb/ingest.lock"):
        fails(run("ingest", "notes.md"), "Another ingest")


@pytest.mark.parametrize(
    "line", ["Why?", '{"query": "Why?"}', '{"question": 5}', '{"question": " "}', "[]"]
)
def test_a_bad_line_of_a_question_file_is_named(indexed, line):
    Path("q.jsonl").write_text(f'{{"question": "Why?"}}\n{line}\n')
    fails(run("search", "--file", "q.jsonl", "--kb", indexed.folder), "q.jsonl, line 2")


def test_a_question_file_from_windows_is_answered_in_order(indexed):
    Path("q.jsonl").write_bytes('\ufeff{"question": "café"}\r\n\r\n{"question": "b"}\r\n'.encode())
    result = run("search", "--file", "q.jsonl", "-k", 2, "--json", "--kb", indexed.folder)
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(r["query"], len(r["hits"])) for r in records] == [("café", 2), ("b", 2)]
    assert set(records[0]["hits"][0]) == {"doc", "page", "page_end", "section", "text", "score"}


def test_chat_outlives_a_bad_question(indexed):
    lines = ["x" * 5000, "", "Who won the 1966 World Cup?", "exit", "never asked"]
    result = run("chat", "--kb", indexed.folder, input="\n".join(lines))
    assert "Shorten it" in result.stderr
    assert result.stdout.startswith("The documents don't say.")
    assert result.stdout.count("[handbook.pdf, page") == 3


def test_a_documents_escape_codes_do_not_reach_the_terminal():
    Path("notes.md").write_text("The gate \x1b]0;title\x07 code is 1234." + " It is secret." * 40)
    assert run("ingest", "notes.md", "--index-only").exit_code == 0
    shown = run("chunks").stdout
    assert "1234" in shown and "\x1b" not in shown and "\x07" not in shown


def test_people_are_shown_both_page_numbers(capsys):
    source, parts = (
        Source("book.pdf", 12, "Tides", "It is ochre.", "4"),
        [Part("It is ochre.", "prose", [0])],
    )
    Printer().finish(
        Answer("?", "ochre", "student", 0.9, False, 0.3, [source], "-", "phrase", parts)
    )
    assert capsys.readouterr().out == (
        "ochre\n\nIt is ochre.\n  [book.pdf, page 12 (printed 4), Tides]\n\n"
        "Answered by the student, 90% sure.\n"
    )


def test_a_long_command_is_not_wrapped():
    command = "gate open " + "--slowly " * 20 + "--now"
    Path("notes.md").write_text(f"To open the gate, run:\n\n    {command}\n")
    run("ingest", "notes.md", "--index-only")
    assert f" {command}\n" in run("ask", "how do I open the gate").stdout


def test_chat_understands_a_follow_up_and_streams_a_written_reply(indexed, monkeypatch):
    said = "Code M2 means that the bearing is overheating. Code Z9 means that it is on fire."
    monkeypatch.setattr(Answerer, "writer", lambda *_: Dictating(said))
    asked = "what does code K4 mean?\nand M2?"
    shown = run("chat", "--written", "--kb", indexed.folder, input=asked).stdout
    assert shown.count("is overheating. [1]\n\n[1] handbook.pdf, page 5") == 2
    assert "Read as: what does" in shown and "Left out: 1 sentence" in shown and "Z9" not in shown
    fails(
        run("ask", "Why?", "--written", "--route", "base", "--kb", indexed.folder), "teacher writes"
    )


def test_the_reference_lists_every_command_and_option():
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    reference = "".join(page.read_text(encoding="utf-8") for page in pages)
    for name, command in main.commands.items():
        options = [o for p in command.params for o in p.opts if o.startswith("-")]
        assert [word for word in [name, *options] if f"`{word}" not in reference] == []
