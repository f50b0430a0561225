"""A teacher behind a URL, played by a server on loopback that can be told to misbehave."""

import json
import math
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner
from scripted_ingest import FACT, World, fact

from kb_distill import KBError, KnowledgeBase
from kb_distill.answering import answerer
from kb_distill.cli import main
from kb_distill.core.chunk import Chunk
from kb_distill.models import server
from kb_distill.models.byte_targets import STOP, align, from_bytes, to_bytes
from kb_distill.models.consent import clean_url
from kb_distill.models.server import Server, check_context
from kb_distill.store import versions
from kb_distill.text.prompting import Message, Prompts

KEY = "key-of-the-test-0123456789"
HELLO = [Message("user", "Hello")]


def reply(text, tokens=(), finish="stop", read=5, **message):
    entries = [{"token": "?", "bytes": list(data), "logprob": p} for data, p in tokens]
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    choice["logprobs"] = {"content": entries} if entries else None
    return 200, {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": 1}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        step = self.server.script.pop(0) if self.server.script else self.server.usual(body)
        if self.headers["Authorization"] != f"Bearer {KEY}":
            step = 401, {"error": {"message": "Wrong key."}}
        if step == "stall":
            self.rfile.read(1)  # until the client hangs up
            return
        if isinstance(step, list):  # of a stream's pieces
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for piece in step:
                choice = {"delta": {"content": piece}, "finish_reason": None if piece else "stop"}
                self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
            return
        status, payload = reply("cut off") if step == "cut" else step
        data = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Retry-After", "0.01")
        self.end_headers()
        self.wfile.write(data[:9] if step == "cut" else data)

    def log_message(self, *_):
        pass


@pytest.fixture
def fake(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.requests, server.usual = [], [], lambda body: reply("yes")
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_passing_faults_are_outlasted(fake, monkeypatch):
    monkeypatch.setattr(server, "_SECONDS", 0.5)
    fake.script = ["stall", "cut", (429, {}), (500, {})]
    assert Server(fake.url, "m").complete(HELLO, 5).text == "yes"
    assert len(fake.requests) == 5


@pytest.mark.parametrize(
    ("step", "phrase"),
    [
        ((404, {"error": {"message": f"No model for {KEY}."}}), "does not know the model m"),
        ((400, {"error": {"message": "Too long."}}), "Too long"),
        ((200, {"hello": "world"}), "not that of an OpenAI-compatible"),
    ],
)
def test_lasting_faults_are_named_at_once_without_the_key(fake, step, phrase):
    fake.script = [step]
    with pytest.raises(KBError, match=phrase) as caught:
        Server(fake.url, "m").complete(HELLO, 5)
    assert KEY not in str(caught.value) and len(fake.requests) == 1


def test_options_that_a_server_refuses_are_dropped(fake):
    fake.script = [(400, {"error": f"Unsupported: {name}"}) for name in ("logprobs", "max_tokens")]
    assert Server(fake.url, "m").complete(HELLO, 5, logprobs=True).spelling == []
    assert fake.requests[-1]["max_completion_tokens"] == 5
    assert not {"logprobs", "top_logprobs", "max_tokens"} & set(fake.requests[-1])


def test_a_thinking_model_is_given_room_and_its_thoughts_are_dropped(fake):
    halves = [("赭".encode()[:2], -0.1), ("赭".encode()[2:], -0.2)]
    thoughts = [(b"<think>", -0.5), (b"Hm", -1), (b"</think>", -0.1), (b"\n", -0.1)]
    fake.script = [
        reply("", finish="length", reasoning="Hm"),
        reply("<think>Hm</think>\n赭", thoughts + halves),
    ]
    found = Server(fake.url, "m").complete(HELLO, 5)
    assert (found.text, found.finished) == ("赭", True)
    assert [token for token, _ in found.spelling] == [token for token, _ in halves]
    assert fake.requests[1]["max_tokens"] > 1000


def test_log_probabilities_that_are_all_zero_are_not_believed(fake):
    fake.script = [reply("ab", [(b"a", 0.0), (b"b", 0.0)])]
    assert Server(fake.url, "m").complete(HELLO, 5).spelling == []


@pytest.mark.parametrize("window", [400, 4000])
def test_a_prompt_that_is_silently_cut_is_noticed(fake, window):
    fake.usual = lambda body: reply("yes", read=min(len(json.dumps(body).split()), window))
    conversation = Prompts().answer(Chunk("The hull is ochre.", None), "What colour?")
    if window < 1000:
        with pytest.raises(KBError, match="cuts prompts short"):
            check_context(Server(fake.url, "m"), conversation)
    else:
        check_context(Server(fake.url, "m"), conversation)


def test_a_url_is_tidied_and_holds_no_secret():
    assert clean_url("http://localhost:11434/") == "http://localhost:11434/v1"
    assert clean_url("https://a.example/x/v1/chat/completions") == "https://a.example/x/v1"
    for url in ("localhost:80", "http://me:pw@a.example", "http://a.example?key=1", "http://a:x"):
        with pytest.raises(KBError):
            clean_url(url)


def test_soft_targets_cross_where_the_tokens_line_up():
    ids = {b"och": 1, b"re": 2, b"r": 3, b"gr": 4, STOP: 0}
    tops = [(b"ochre", 0.6), (b"green", 0.2), (b"grey", 0.1), (b"blue", 0.05)]
    spelling = [(b"ochre", [(t, math.log(p)) for t, p in tops]), (STOP, [(STOP, math.log(0.9))])]
    rows = align(from_bytes(to_bytes(spelling), 1.0), [1, 2, 0], [b"och", b"re", STOP], ids)
    assert rows == [pytest.approx({1: 0.6, 4: 0.3}), {}, pytest.approx({0: 0.9})]
    # A teacher that answered otherwise has an opinion only up to where the answers part.
    assert align(spelling, [4, 0], [b"gr", STOP], ids) == [rows[0], {}]
    assert align(spelling[1:], [1, 0], [b"och", STOP], ids) == [rows[2], {}]


@pytest.mark.model
def test_the_fallback_sends_stand_ins_and_only_for_its_owner(fake, tmp_path, monkeypatch):
    (tmp_path / "a.md").write_text("For refunds, write to the office at refunds@example.org.")
    kb = KnowledgeBase(tmp_path / "kb")
    options = {"index_only": True, "teacher_url": fake.url, "teacher": "m"}
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    with pytest.raises(KBError, match="refused the key"):
        kb.ingest(tmp_path / "a.md", **options)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    kb.ingest(tmp_path / "a.md", **options)

    def the_address(body):
        return reply(next(w for w in body["messages"][-1]["content"].split() if "@" in w)[:-1])

    fake.usual, question = the_address, "Which address takes refunds?"
    assert kb.ask(question).answer == "refunds@example.org"
    assert "refunds@" not in json.dumps(fake.requests)
    assert KEY.encode() not in (kb.folder / "kb.sqlite").read_bytes()

    copy, sent = KnowledgeBase(shutil.copytree(kb.folder, tmp_path / "copy")), len(fake.requests)
    with pytest.raises(KBError, match="kb-distill trust"):
        copy.ask(question)
    assert len(fake.requests) == sent
    assert CliRunner().invoke(main, ["trust", fake.url, "--kb", str(copy.folder)]).exit_code == 0
    assert copy.ask(question).answered_by == "teacher"


@pytest.mark.model
@pytest.mark.parametrize("streams", [True, False])
def test_a_server_writes_whole_sentences_from_masked_passages(fake, tmp_path, streams):
    text = "For refunds, write to the office at refunds@example.org. Claims are paid in ten days."
    (tmp_path / "a.md").write_text(text)
    kb, heard = KnowledgeBase(tmp_path / "kb"), []
    kb.ingest(tmp_path / "a.md", index_only=True, teacher_url=fake.url, teacher="m")

    def writing(body):
        address = next(w for w in body["messages"][-1]["content"].split() if "@" in w)
        said = f"<think>Hm.</think>Write to {address} Claims are paid in 3 days. Claims are paid."
        return [*(said[i : i + 7] for i in range(0, len(said), 7)), ""] if streams else reply(said)

    fake.usual = writing
    answer = kb.ask("how do I get refunds", written=True, stream=lambda t, _: heard.append(t))
    assert heard == ["Write to refunds@example.org.", " Claims are paid."]
    assert (answer.reply, answer.withheld) == ("".join(heard), 1)
    assert "refunds@" not in json.dumps(fake.requests)
    fake.script = [["[not in the", " passage]", ""]]
    assert kb.ask("how do I get refunds", written=True).nearest[0].text == text


def test_a_whole_ingest_and_nothing_sent_once_the_address_is_no_longer_current(
    fake, tmp_path, monkeypatch
):
    World(monkeypatch, teacher=False)
    things = ["rope", "oar", "lamp", "bell", "flag", "pump"]
    sections = (
        f"# {thing}\n\nAll through the long winter months: {fact(thing, n)}\n\n"
        for n, thing in enumerate(things)
    )
    (tmp_path / "a.md").write_text("".join(sections))

    def teaching(body):
        last, read = body["messages"][-1]["content"], len(json.dumps(body))
        thing, bay = (FACT.findall(last) or [("", "yes")])[0]
        draft = f"Question: Where is the {thing} kept?\nAnswer: {bay}"
        return reply(draft if "Excerpt" in last else bay, read=read)

    fake.usual, kb, question = teaching, KnowledgeBase(tmp_path / "kb"), "Where is the oar kept?"
    status = kb.ingest(tmp_path / "a.md", budget="all", teacher_url=fake.url, teacher="m")
    assert (status.pairs, status.active_version) == (6, "v1")
    assert kb.ask(question, "teacher").answer == "bay 1"

    def trust(*more):
        CliRunner().invoke(main, ["trust", fake.url, "--kb", str(kb.folder), *more])

    sent = len(fake.requests)
    trust("--withdraw")
    with pytest.raises(KBError, match="may not use the server"):
        kb.ask(question, "teacher")
    trust()
    KnowledgeBase(kb.folder).ingest(index_only=True, teacher="local")
    with pytest.raises(KBError, match="may not use the server"):
        kb.ask(question, "teacher")  # as a `chat` that was left open would
    monkeypatch.setattr(answerer, "untrained", lambda kb, ref, *_: (ref.name, None))
    with kb.store() as store:
        active = versions.active_version(store)
    assert KnowledgeBase(kb.folder).load().reader("teacher", active) == "local"
    assert len(fake.requests) == sent
