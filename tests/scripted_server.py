"""A real server on loopback, with scripted models behind it."""

import json
import os
import secrets
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from scripted_ingest import FACT, Reader, World

from kb_distill.answering import answerer
from kb_distill.answering.choosing import nearness
from kb_distill.answering.reader import Proposal, Proposals
from kb_distill.core import progress
from kb_distill.core.policy import POLICY
from kb_distill.server import ingest_process, ingests, lengths
from kb_distill.server.access import Keys
from kb_distill.server.options import Options
from kb_distill.server.running import Server
from kb_distill.store import Query

KEYS = Keys({"read": "read-key-of-the-tests", "admin": "admin-key-of-the-tests"}, [])
WRITER = SimpleNamespace(words=200, write=None)  # until a test dictates


@dataclass
class Response:
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Site:
    keys = KEYS

    def __init__(self, kb, server):
        self.kb, self.url, self.service = kb, server.url, server.service

    def call(self, path, body=None, role="read", method=None, **headers):
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        if role:
            headers["Authorization"] = f"Bearer {KEYS.by_role.get(role, role)}"
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Response(response.status, response.headers, response.read().decode())

    def ask(self, question, **more):
        response = self.call("/ask", {"question": question, **more})
        assert response.status == 200, response.text
        return response.json

    def logged(self, reply):
        self.service.log.rate("", True, None)  # which waits for the writes before it
        with self.kb.store() as store:
            return store.query(reply["id"])

    def wait_for(self, metric):
        eventually(lambda: f"\nkb_distill_{metric}\n" in self.call("/metrics").text)

    def admin(self, path, body=None, method=None):
        return self.call(f"/admin/{path}", body, "admin", method)

    def upload(self, name, data, **more):
        data = data.encode() if isinstance(data, str) else data
        return self.admin(f"documents?{urlencode({'name': name, **more})}", data, "PUT")

    def idle(self):
        """The state of the ingests, once they have ended."""
        return eventually(lambda: not (state := self.admin("ingest").json)["doing"] and state)

    def documents(self):
        return {row["name"]: row for row in self.admin("documents").json["documents"]}

    def connect(self, method, path, length, role="admin"):
        """A request whose body is still to be sent."""
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=120)
        connection.putrequest(method, path)
        connection.putheader("Authorization", f"Bearer {KEYS.by_role[role]}")
        connection.putheader("Content-Length", length)
        connection.endheaders()
        return connection

    @contextmanager
    def holding(self, line):
        """Stands for a model that takes as long as the test likes."""
        started, done = threading.Barrier(line.lanes + 1), threading.Event()
        for _ in range(line.lanes):
            threading.Thread(target=line.run, args=[lambda: (started.wait(), done.wait())]).start()
        started.wait()
        try:
            yield
        finally:
            done.set()


class Knowing(Reader):
    """A reader that is sure of these phrases wherever they stand."""

    PHRASES = ("eleven minutes", "the harbour steward", "green", "Mellick No. 6", "Patient Heron")

    def propose(self, question, chunk):
        if FACT.search(chunk.text):
            return super().propose(question, chunk)
        known = [phrase for phrase in self.PHRASES if phrase in chunk.text] or [chunk.text[:20]]
        best = max(known, key=lambda phrase: nearness(question, phrase, chunk.text, POLICY))
        return Proposals([Proposal(best, 0.0)], silent=0.0)


def script(monkeypatch):
    world = World(monkeypatch, starter=True)
    monkeypatch.setattr(answerer, "student_reader", lambda *_: Knowing())
    monkeypatch.setattr(answerer, "untrained", lambda *_: (Knowing(), WRITER))
    monkeypatch.setattr(lengths, "on_disk", lambda ref: None)
    monkeypatch.setattr(ingest_process, "run", scripted_process)
    heavy = ["pytest", "kb_distill.pipeline.method", "kb_distill.pipeline.training"]
    monkeypatch.setattr(ingests, "_PRELOADED", [*heavy, "kb_distill.server.running"])
    return world


def scripted_process(folder, *arguments, run=ingest_process.run):
    """Beside the knowledge base, a file `hold` keeps the teacher at work, and `crash` ends it."""

    def obey(news):
        if (folder.parent / "crash").exists():
            os._exit(9)
        while getattr(news, "stage", "") == "Labelling" and (folder.parent / "hold").exists():
            if len(world.requests) < 4:
                return
            time.sleep(0.05)

    world = script(pytest.MonkeyPatch())
    progress.listeners.append(obey)
    run(folder, *arguments)


def eventually(condition):
    for _ in range(1800):
        if found := condition():
            return found
        time.sleep(0.1)
    raise AssertionError("It never happened.")


@contextmanager
def serving(kb, **options):
    server = Server(kb, Options(port=0, rate_limit=100_000, **options), KEYS)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield Site(kb, server)
    finally:
        server.stop()
        thread.join()


def query(question="Why?", answer=None, chunk=None, **changes):
    row = Query(
        secrets.token_hex(),
        time.time(),
        question,
        answer,
        chunk,
        "auto",
        "teacher",
        True,
        0.9,
        1,
        "v1",
        form="phrase",
    )
    return replace(row, **changes)


def command(kb, *arguments):
    return [sys.executable, "-m", "kb_distill", *arguments, "--kb", str(kb.folder)]
