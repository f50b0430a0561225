"""What scripted models cannot show: the command itself, real distances and real tokens."""

import json
import os
import shutil
import signal
import subprocess
from types import SimpleNamespace

import pytest
from scripted_server import Site, command, query

from kb_distill import KBError, KnowledgeBase, Turn
from kb_distill.models.hub import ModelRef
from kb_distill.monitoring.drift import drift
from kb_distill.monitoring.query_log import QueryLog
from kb_distill.server.lengths import TokenLimit

CROSSING = "How long does an ordinary crossing take?"
OTHER_CORPUS = [
    form.format(thing)
    for form in ("How do I configure {}?", "Which port does {} use?", "Who maintains {}?")
    for thing in ("PostgreSQL", "nginx", "Redis", "Kubernetes", "Postfix", "OpenSSH", "Grafana")
] * 4


@pytest.fixture
def own(distilled, tmp_path):
    return KnowledgeBase(shutil.copytree(distilled.folder, tmp_path / "kb"))


def test_drift_fires_when_questions_move_to_another_corpus_and_not_before(own, corpora):
    retriever = own.load().retriever

    def after(questions):
        log = QueryLog(own.store, 1, 30)
        for question in questions:
            log.record(query(question), "", retriever)
        log.close()
        with own.store() as store:
            return drift(store)

    lines = (corpora / "handbook.questions.jsonl").read_text(encoding="utf-8").splitlines()
    ours = [json.loads(line)["question"] for line in lines]
    assert after([]) is None
    assert "too few" in after(ours[:5])["summary"]
    quiet = after(ours[5:])
    assert (quiet["drifted"], quiet["summary"]) == (False, "none in the last 50 questions")
    moved = after(OTHER_CORPUS)
    assert moved["drifted"] and "far from anything in the documents" in moved["summary"]


def test_the_command_with_no_key_and_no_teacher(own):
    with own.store() as store:
        store.update(teachers=[ModelRef(str(own.folder / "gone"))])
    environment = {k: v for k, v in os.environ.items() if not k.startswith("KB_DISTILL")}
    arguments = command(own, "serve", "--port", "0", "--json", "--rate-limit", "2", "--no-log")
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE) as process:
        try:
            shown = json.loads(process.stdout.readline())
            other = Site(own, SimpleNamespace(url=shown["url"], service=None))
            read, admin = (
                shown["links"][role].partition("/#key=")[2] for role in ("read", "admin")
            )
            assert other.call("/admin/health", role=admin).json["usage"]["questions"] == 0
            own_answer = other.call("/ask", {"question": CROSSING, "route": "student"}, read).json
            with own.store() as store:
                store.update(active_version=None)
            reply = other.call("/ask", {"question": CROSSING}, admin).json
            limited = [other.call("/v1/models", role=read) for _ in range(3)][-1]
        finally:
            process.send_signal(signal.SIGTERM)
    assert other.url.startswith("http://127.0.0.1:")
    assert (own_answer["answered_by"], own_answer["sources"][0]["page"]) == ("student", 1)
    assert (reply["answer"], reply["answered_by"], reply["confidence"]) == (None, "none", 0)
    assert "not available" in reply["notice"] and "eleven minutes" in reply["passages"][0]["text"]
    assert limited.status == 429 and 0 < int(limited.headers["Retry-After"]) <= 60
    assert process.returncode == 0 or os.name == "nt"
    with own.store() as store:
        assert store.recent_queries(1) == []


def test_the_students_own_tokens_are_what_is_limited(small_model):
    limit, emoji = TokenLimit(ModelRef(str(small_model))), "🦩" * 400
    limit.require(("How long does an ordinary crossing take? " * 30)[:1000])
    for question in (emoji, "7" * 1000):
        with pytest.raises(KBError, match="tokens"):
            limit.require(question)
    assert limit.fitting([Turn(emoji, "No"), Turn("Why?", emoji)]) == [Turn("Why?")]
